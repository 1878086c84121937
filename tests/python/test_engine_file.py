import numpy as np
import onnx
import pytest

import ingot
import models
from models import ROOT, check_dense, check_encoder, eighths, encoder_inputs


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "größe 入力.ingot"
    ingot.build(models.dense(), device="cpu").save(path)
    return path


def test_a_loaded_engine_gives_the_same_bits(device, tmp_path):
    built = ingot.build(models.encoder(), device=device, precision="fp16", shapes={"ids": (2, 9)})
    built.save(tmp_path / "model.ingot")
    loaded = ingot.load(tmp_path / "model.ingot", device=device)
    for name in ["inputs", "outputs", "metadata", "device", "precision", "steps"]:
        assert getattr(loaded, name) == getattr(built, name)
    assert loaded.example_inputs()["ids"].shape == (2, 9)
    for inputs in [encoder_inputs(2, 9), encoder_inputs(3, 40)]:
        assert loaded.run(inputs)["hidden"].tobytes() == built.run(inputs)["hidden"].tobytes()


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_file_moves_between_devices(gpu, tmp_path, first, second):
    ingot.build(models.encoder(), device=first).save(tmp_path / "model.ingot")
    inputs = encoder_inputs(3, 21)
    check_encoder(ingot.load(tmp_path / "model.ingot", device=second).run(inputs), inputs)


def test_saving_on_the_cpu_keeps_the_gpus_tuning(gpu, tmp_path):
    ingot.build(models.encoder(), device=gpu).save(tmp_path / "gpu.ingot")
    ingot.load(tmp_path / "gpu.ingot", device="cpu").save(tmp_path / "both.ingot")
    assert (tmp_path / "both.ingot").stat().st_size >= (tmp_path / "gpu.ingot").stat().st_size


def test_format_version_1_still_opens(device, tmp_path):
    engine = ingot.load(ROOT / "tests" / "data" / "version1.ingot", device=device)
    assert engine.metadata == {"labels": "größe, 入力"}
    assert engine.example_inputs()["x"].shape == (4, 16)
    check_dense(engine.run({"x": eighths(3, 16)}), eighths(3, 16))
    engine.save(tmp_path / "again.ingot")
    assert b"a retired target" in (tmp_path / "again.ingot").read_bytes()


def test_a_file_needs_nothing_else_and_holds_each_weight_once(tmp_path):
    weight = eighths(256, 256)
    graph = "g (float[1, 256] x) => (float[1, 256] y) { a = MatMul(x, w) y = Gemm<transB=1>(a, w) }"
    onnx.save(models.parse(graph, w=weight), tmp_path / "m.onnx", save_as_external_data=True)
    ingot.build(tmp_path / "m.onnx", device="cpu").save(tmp_path / "m.ingot")
    for path in set(tmp_path.iterdir()) - {tmp_path / "m.ingot"}:
        path.unlink()
    assert (tmp_path / "m.ingot").stat().st_size < weight.nbytes + 2000
    x = np.eye(1, 256, dtype=np.float32)
    y = ingot.load(tmp_path / "m.ingot", device="cpu").run({"x": x})["y"]
    np.testing.assert_array_equal(y, x @ weight @ weight.T)


def test_an_engine_saves_over_its_own_file(saved):
    before = saved.read_bytes()
    engine = ingot.load(saved, device="cpu")
    for _ in range(2):
        engine.save(saved)
        assert saved.read_bytes() == before


def test_every_truncation_and_every_changed_byte_is_refused(tmp_path):
    model = models.dense()
    model.graph.initializer.append(onnx.numpy_helper.from_array(eighths(64), "unused"))
    path = tmp_path / "model.ingot"
    ingot.build(model, device="cpu").save(path)
    whole = path.read_bytes()
    for place, byte in enumerate(whole):
        changed = whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :]
        for damaged in [whole[:place], changed, whole[: place + 1] + whole[place:]]:
            path.write_bytes(damaged)
            with pytest.raises(ingot.Error, match=r"model\.ingot.*(damaged|empty|signature)"):
                ingot.load(path, device="cpu")


@pytest.mark.parametrize("share_kept", [0, 1])
def test_overwriting_the_file_leaves_a_loaded_engine_running(saved, device, share_kept):
    engine = ingot.load(saved, device=device)
    saved.write_bytes(bytes(share_kept * saved.stat().st_size))
    check_dense(engine.run({"x": eighths(3, 16)}), eighths(3, 16))
    with pytest.raises(ingot.Error, match=saved.name):
        engine.save(saved.parent / "copy.ingot")
    assert list(saved.parent.iterdir()) == [saved]


def test_a_retrained_source_is_never_saved_in_place_of_the_built_one(tmp_path):
    graph = "g (float[1, 256] x) => (float[1, 256] y) { y = MatMul(x, w) }"
    onnx.save(models.parse(graph, w=eighths(256, 256)), tmp_path / "m.onnx")
    engine = ingot.build(tmp_path / "m.onnx", device="cpu")
    onnx.save(models.parse(graph, w=eighths(256, 256, seed=1)), tmp_path / "m.onnx")
    with pytest.raises(ingot.Error, match=r"m\.onnx.*changed"):
        engine.save(tmp_path / "m.ingot")
