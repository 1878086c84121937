"""torch.compile(backend="ingot"), against PyTorch itself."""

import gc
import weakref

import pytest

import ingot
from test_manual import run_python

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
pytest.importorskip("ingot.torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def builds(monkeypatch):
    """The input shapes of each engine that was built."""
    shapes, build = [], ingot.build

    def record(*arguments, **options):
        engine = build(*arguments, **options)
        shapes.append([spec.shape for spec in engine.inputs])
        return engine

    monkeypatch.setattr(ingot, "build", record)
    return shapes


def on_ingot(model, dynamic=None, **options):
    options = {"fallback": False, **options}
    return torch.compile(model, backend="ingot", dynamic=dynamic, options=options)


def check(compiled, model, *inputs):
    torch.testing.assert_close(compiled(*inputs), model(*inputs), atol=1e-4, rtol=1e-4)


def test_a_convolutional_model(device, builds):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten())
    model[1].running_mean.normal_()
    model.to(device).eval()
    compiled = on_ingot(model)
    with torch.inference_mode(), torch.backends.cudnn.flags(allow_tf32=False):
        for _ in range(2):
            check(compiled, model, torch.randn(2, 3, 9, 9, device=device))
    assert builds == [[(2, 3, 9, 9)]]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.project = nn.Embedding(50, 32), nn.Linear(32, 96)
        self.norm = nn.LayerNorm(32)

    def forward(self, ids):
        batch, length = ids.shape
        heads = self.project(self.embed(ids)).view(batch, length, 3, 4, 8).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        return self.norm(mixed.transpose(1, 2).reshape(batch, length, 32)), batch * length


def test_one_engine_serves_changing_shapes(device, builds):
    model = Attention().to(device).eval()
    compiled = on_ingot(model, dynamic=True)
    for shape in [(2, 7), (3, 20), (5, 5)]:
        check(compiled, model, torch.randint(50, shape, device=device))
    assert len(builds) == 1


@pytest.mark.parametrize("kernel", ["efficient", "cudnn", "flash"])
def test_the_attention_kernels_of_a_gpu_become_plain_attention(kernel):
    from ingot._torch_portable import Portable

    operator = getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}_attention").default
    q, k, v = torch.randn(3, 2, 4, 5, 8)
    bias = None if kernel == "flash" else torch.randn(2, 4, 5, 5)
    rest = (0.0, True) if bias is None else (bias, False)
    portable = Portable(torch.fx.symbolic_trace(nn.Identity()))
    expected = nn.functional.scaled_dot_product_attention(
        q, k, v, bias, is_causal=bias is None, scale=0.5
    )
    actual = portable.call_function(operator, (q, k, v, *rest), {"scale": 0.5})[0]
    torch.testing.assert_close(actual, expected)


def test_each_model_gets_its_own_and_latest_weights(device, builds):
    first, second = nn.Linear(4, 3).to(device), nn.Linear(4, 3).to(device)
    compiled = on_ingot(lambda model, x: model(x))
    x = torch.randn(2, 4, device=device)
    for model in (first, second, first, second):
        torch.testing.assert_close(compiled(model, x), model(x))
    assert len(builds) == 2
    first.load_state_dict(nn.Linear(4, 3).state_dict())
    torch.testing.assert_close(compiled(first, x), first(x))

    weight = weakref.ref(second.weight)
    del second, model
    gc.collect()
    assert weight() is None


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        x.mul_(2)
        self.total += x
        return x[1:], self.total + 1


def test_mutation_and_views_behave_as_in_pytorch(device, builds):
    compiled, x = on_ingot(Counter().to(device)), torch.ones(3, device=device)
    for total in (2, 6, 14):
        view, result = compiled(x)
        assert result.tolist() == [total + 1] * 3
    view.zero_()
    assert x.tolist() == [8, 0, 0]
    assert len(builds) == 1


def test_numbers_and_strided_inputs(device):
    def function(x, y, count, scale):
        return (x[:count] - y[:count]) * scale

    compiled, x = on_ingot(function), torch.randn(6, 6, device=device)
    check(compiled, function, x, x.T, 2, 0.5)
    check(compiled, function, x, x.T, 3, 1.5)
    check(compiled, function, x, x.T, 4, 2.5)


def test_runs_on_the_current_stream(gpu):
    model = nn.Linear(64, 64).cuda()
    compiled, x = on_ingot(model), torch.zeros(8, 64, device=gpu)
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.normal_()
        check(compiled, model, x)


def test_pytorch_runs_what_ingot_cannot():
    def function(x):
        return torch.linalg.qr(x)[1] + 1

    x = torch.randn(3, 3)
    with pytest.warns(UserWarning, match="PyTorch runs a graph in place of Ingot.*qr"):
        check(torch.compile(function, backend="ingot"), function, x)
    with pytest.raises(Exception, match="random numbers"):
        on_ingot(lambda x: x + torch.rand_like(x))(x)


def test_gradients_are_not_lost():
    model = nn.Linear(4, 1)
    with torch.enable_grad(), pytest.warns(UserWarning, match="no_grad"):
        torch.compile(model, backend="ingot")(torch.ones(4)).backward()
    assert model.weight.grad.tolist() == [[1, 1, 1, 1]]


def test_the_manual():
    run_python("docs/pytorch.md", with_torch=True)
