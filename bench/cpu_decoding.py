"""Times one token of a language model on the CPU, with FP32 and with 4-bit weights.

    optimum-cli export onnx --model openai-community/gpt2 --task text-generation-with-past FOLDER
    python bench/cpu_decoding.py FOLDER/model.onnx FOUR_BIT.onnx [--past N] [--threads N]

If FOUR_BIT.onnx is missing, ONNX Runtime's quantiser makes it, in blocks of 32. The last column is
the share of the read bandwidth, as `ingot bench --profile` measures it, that Ingot's time comes to
when each weight and each cached value counts once.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import cpu_runtimes as runtimes


def with_plain_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """The quantiser skips Gemm, and weights that come through a Transpose."""
    graph, make = model.graph, onnx.helper.make_node
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        usual = all(a.f == 1 or (a.name.startswith("trans") and a.i == 0) for a in node.attribute)
        if node.op_type == "Gemm" and len(node.input) == 3 and usual:
            product = node.output[0] + "_product"
            nodes.append(make("MatMul", node.input[:2], [product], name=product))
            nodes.append(make("Add", [product, node.input[2]], node.output))
        elif node.op_type == "Transpose" and node.input[0] in weights:
            turned = onnx.numpy_helper.to_array(weights[node.input[0]]).T
            graph.initializer.append(onnx.numpy_helper.from_array(turned, node.output[0]))
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def write_four_bit(source: Path, destination: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = with_plain_products(onnx.load(source))
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, destination)


def make_feed(model: Path, past: int) -> runtimes.Feed:
    import ingot

    random = np.random.default_rng(0)
    feed: runtimes.Feed = {
        "input_ids": np.array([[464]]),
        "attention_mask": np.ones((1, past + 1), np.int64),
        "position_ids": np.array([[past]]),
    }
    for spec in ingot.build(model, device="cpu").inputs:
        if spec.name.startswith("past"):
            shape: Any = (1, spec.shape[1], past, spec.shape[3])
            feed[spec.name] = random.standard_normal(shape, np.float32)
    return feed


def least_ms(model: Path, feed: runtimes.Feed, threads: int) -> float:
    """How long it takes to read the operands of the products and of the attention."""
    shapes = [f"--shape={name}={'x'.join(map(str, value.shape))}" for name, value in feed.items()]
    options = ["--device=cpu", f"--threads={threads}", "--seconds=0.1", "--profile", "--json"]
    report = json.loads(subprocess.check_output(["ingot", "bench", model, *shapes, *options]))
    kinds = {"MatMul", "QuantizedMatMul", "Attention"}
    total = sum(step["bytes"] for step in report["profile"] if step["kind"] in kinds)
    return float(1000 * total / report["limits"]["bytes_per_second"])


def main() -> None:
    parser = runtimes.make_parser(__doc__)
    parser.add_argument("original", type=Path)
    parser.add_argument("four_bit", type=Path)
    parser.add_argument("--past", type=int, default=64, help="tokens in the cache")
    args = parser.parse_args()
    if not args.four_bit.exists():
        write_four_bit(args.original, args.four_bit)

    feed = make_feed(args.four_bit, args.past)
    runtimes.print_heading("weights, ms a token", "error", "share of bandwidth")
    for name, model in [("FP32", args.original), ("4-bit", args.four_bit)]:
        runs = runtimes.open_all(model, args.threads)
        error = runtimes.checked_error(name, runs[-1](feed), runs[0](feed))
        times = runtimes.best_ms(runs, feed, args)
        share = least_ms(model, feed, args.threads) / times[-1]
        runtimes.print_row(
            [name, *times, runtimes.advantage(times), f"{error:.0e}", f"{share:.0%}"]
        )


if __name__ == "__main__":
    main()
