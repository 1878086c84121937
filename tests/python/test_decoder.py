"""Decoding with a cache, beside an engine that is fed its own past."""

import numpy as np
import onnx
import pytest

import ingot
from models import dense, eighths, parse

PAST = "past_key_values.0"
ATTENTION = """
    tokens = Gather(table, ids)
    q = Transpose<perm = [0, 2, 1, 3]>(tokens)
    k = Neg(q)
"""
PLAIN = f"""plain (int64[batch, length] ids, float[batch, 2, past, 16] "{PAST}.key",
                   float[batch, 2, past, 16] "{PAST}.value")
            => (float[] y, float[] "present.0.key", float[] "present.0.value") {{
    {ATTENTION}
    y, "present.0.key", "present.0.value" =
        Attention<is_causal = 1>(q, k, q, "", "{PAST}.key", "{PAST}.value")
}}"""
GROUPED = f"""grouped (int64[batch, length] ids, int32[batch] last, int32 total,
                       float[batch, 2, past, 16] "{PAST}.key",
                       float[batch, 2, past, 16] "{PAST}.value")
              => (float[] y, float[] "present.0.key", float[] "present.0.value") {{
    tokens = Gather(table, ids)
    flat = Constant<value_ints = [0, 0, 32]>()
    x = Reshape(tokens, flat)
    y, "present.0.key", "present.0.value" =
        com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
            x, x, x, "{PAST}.key", "{PAST}.value", last, total)
}}"""
MERGED = f"""merged (int64[batch, length] ids, float[batch, 2, heard, 16] memory,
                     float[batch, 2, past, 16] past_own, float[batch, 2, heard, 16] past_cross,
                     bool[1] use_cache_branch)
             => (float[] y, float[] present_own, float[] present_cross) {{
    {ATTENTION}
    unused = Shape(memory)
    y, present_own, present_cross = If(use_cache_branch) <
        then_branch = later () => (float[] a, float[] all, float[] nothing) {{
            all = Concat<axis = 2>(past_own, k)
            own = Attention(q, all, all)
            a = Attention(own, past_cross, past_cross)
            nothing = Constant<value = float[0, 2, 1, 16] {{}}>()
        }},
        else_branch = first () => (float[] b, float[] keys, float[] cross) {{
            keys = Identity(k)
            cross = Tanh(memory)
            first_own = Attention(q, k, k)
            b = Attention(first_own, cross, cross)
        }}>
}}"""
LENGTHS = [3, 1, 1, 1, 1, 9, 1]
NO_PAST = np.zeros((2, 2, 0, 16), np.float32)


def save(graph, folder):
    model = parse(graph, table=eighths(20, 2, 16))
    model.opset_import[0].version = 23
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def ids(length, seed=0):
    return np.random.default_rng(seed).integers(0, 20, (2, length))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("graph", [PLAIN, GROUPED], ids=["plain", "grouped"])
def test_a_cache_that_grows_in_place_gives_the_same_results(graph, tmp_path, device):
    path = save(graph, tmp_path)
    engine, decoder = ingot.build(path, device=device), ingot.Decoder(path, device=device)
    assert decoder.grown_in_place == (f"{PAST}.key", f"{PAST}.value")
    decoding, other = decoder.start(), decoder.start()
    past = dict.fromkeys(decoder.grown_in_place, NO_PAST)
    for seed, (length, total) in enumerate(zip(LENGTHS, np.cumsum(LENGTHS), strict=True)):
        feed = {"ids": ids(length, seed)}
        if graph is GROUPED:
            feed |= {"last": np.full(2, total - 1, np.int32), "total": np.array(total, np.int32)}
        expected, *present = engine.run(feed | past).values()
        past = dict(zip(past, present, strict=True))
        outputs = decoding.run(feed)
        other.run(feed | {"ids": ids(length, 99)})
        assert list(outputs) == ["y"]
        assert_close(outputs["y"], expected)
    for name, held in decoding.cache().items():
        assert_close(held, past.pop(name))
    assert not past


def test_a_merged_decoder_takes_each_branch_in_turn(tmp_path, device):
    path = save(MERGED, tmp_path)
    engine, decoder = ingot.build(path, device=device), ingot.Decoder(path, device=device)
    assert decoder.grown_in_place == ("past_own",)
    decoding = decoder.start()
    # The first run's past is a placeholder, whose length need not be that of the memory.
    past = {"past_own": NO_PAST, "past_cross": NO_PAST}
    for seed, length in enumerate(LENGTHS):
        feed = {"ids": ids(length, seed), "memory": eighths(2, 2, 5, 16)}
        flag = {"use_cache_branch": np.array([seed > 0])}
        expected, own, cross = engine.run(feed | past | flag).values()
        past = {"past_own": own, "past_cross": past["past_cross"] if seed else cross}
        assert_close(decoding.run(feed)["y"], expected)
    with pytest.raises(ingot.Error, match="axis 2 of input 'past_cross' is 0, expected 5"):
        engine.run(feed | past | flag | {"past_cross": NO_PAST})


def test_a_given_past_replaces_the_cache_and_a_failure_keeps_it(tmp_path, device):
    decoder = ingot.Decoder(save(PLAIN, tmp_path), device=device)
    decoding = decoder.start()
    decoding.run({"ids": ids(3)})
    swapped = {name: past[::-1] for name, past in decoding.cache().items()}
    with pytest.raises(ingot.Error, match="index"):
        decoding.run({"ids": ids(8) + 20})
    with pytest.raises(ingot.Error, match="batch"):
        decoding.run({"ids": ids(1)[:1]})
    with pytest.raises(ingot.Error, match=r"expected float32\[batch, 2, past, 16\]"):
        decoding.run({"ids": ids(1), f"{PAST}.key": eighths(3)})
    expected = decoding.run({"ids": ids(1, 5)})["y"]
    assert_close(decoder.start().run({"ids": ids(1, 5)[::-1]} | swapped)["y"], expected[::-1])


def test_rows_of_different_lengths_are_refused_by_grouped_attention(tmp_path, device):
    decoding = ingot.Decoder(save(GROUPED, tmp_path), device=device).start()
    decoding.run({"ids": ids(3), "last": np.int32([2, 1]), "total": np.array(3, np.int32)})
    with pytest.raises(ingot.Error, match="seqlens_k"):
        decoding.run({"ids": ids(1), "last": np.int32([3, 2]), "total": np.array(4, np.int32)})


def test_a_model_without_a_cache_is_refused(tmp_path):
    onnx.save(dense(), tmp_path / "model.onnx")
    with pytest.raises(ingot.Error, match="has no cache"):
        ingot.Decoder(tmp_path / "model.onnx")


@pytest.mark.parametrize("graph", [PLAIN, MERGED], ids=["plain", "merged"])
def test_half_precision_stays_close(graph, tmp_path, device):
    path = save(graph, tmp_path)
    exact = ingot.Decoder(path, device="cpu").start()
    half = ingot.Decoder(path, device=device, precision="fp16").start()
    for seed, length in enumerate(LENGTHS):
        feed = {"ids": ids(length, seed)}
        if graph is MERGED:
            feed["memory"] = eighths(2, 2, 5, 16)
        np.testing.assert_allclose(half.run(feed)["y"], exact.run(feed)["y"], atol=0.02)
    for name, held in half.cache().items():
        np.testing.assert_allclose(held, exact.cache()[name], atol=0.02, strict=True)


def test_a_cache_that_a_library_reads_is_kept(tmp_path, device):
    """Tanh keeps the attention from being fused, so cuBLASLt may multiply the cache."""
    graph = """g (float[1, 1, 256] x, float[1, p, 256] past) => (float[] y, float[] present) {
        present = Concat<axis = 1>(past, x)
        keys = Transpose<perm = [0, 2, 1]>(present)
        scores = MatMul(x, keys)
        weights = Tanh(scores)
        y = MatMul(weights, present)
    }"""
    path = save(graph, tmp_path)
    tokens = eighths(1, 5, 256)
    # Tuning decides whether the library runs, so build several times.
    for _ in range(4):
        decoding = ingot.Decoder(path, device=device).start()
        for count in range(1, 6):
            x, seen = tokens[:, count - 1 : count], tokens[:, :count]
            assert_close(decoding.run({"x": x})["y"], np.tanh(x @ seen.mT) @ seen)


def test_a_long_run_of_single_tokens_and_then_a_jump(tmp_path, device):
    """A GPU prepares each next length ahead, and the guess is wrong at the end."""
    path = save(PLAIN, tmp_path)
    expected, actual = (ingot.Decoder(path, device=name) for name in ("cpu", device))
    for _ in range(2):
        decodings = expected.start(), actual.start()
        for seed, length in enumerate([1] * 12 + [2, 1]):
            assert_close(*(each.run({"ids": ids(length, seed)})["y"] for each in decodings))
