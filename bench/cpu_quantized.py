"""Times a quantised model on the CPU, beside the peers on the same file and on its FP32 original.

    python bench/cpu_quantized.py ORIGINAL.onnx QUANTIZED.onnx INPUTS.npz [--threads N]

If QUANTIZED.onnx is missing, ONNX Runtime's quantiser makes it, with int8 weights by channel and
uint8 activations: in QDQ form, calibrated on the npz files in --samples, or without those dynamic.

Also prints the cosine between each quantised result and the original's. Exits with status 1 if
Ingot's is under --least-cosine.
"""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import cpu_runtimes as runtimes


def cosine(a: Any, b: Any) -> float:
    return float(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))


def write_quantized(source: Path, destination: Path, samples: Path | None) -> None:
    from onnxruntime import quantization

    if samples is None:
        quantization.quantize_dynamic(source, destination, ["MatMul"], per_channel=True)
        return
    feeds = (dict(np.load(path)) for path in sorted(samples.glob("*.npz")))
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, destination, reader, per_channel=True, activation_type=unsigned
    )


def main() -> int:
    parser = runtimes.make_parser(__doc__)
    for name in ["original", "quantized", "inputs"]:
        parser.add_argument(name, type=Path)
    parser.add_argument("--least-cosine", type=float, default=0.99)
    parser.add_argument("--samples", type=Path)
    args = parser.parse_args()
    if not args.quantized.exists():
        write_quantized(args.original, args.quantized, args.samples)

    feed = dict(np.load(args.inputs))
    originals = runtimes.open_all(args.original, args.threads)[:-1]
    quantized = runtimes.open_all(args.quantized, args.threads)
    times = runtimes.best_ms(originals + quantized, feed, args)
    runtimes.print_heading("the peers' file, ms")
    peers = len(originals)
    for name, row in [("FP32", times[:peers] + times[-1:]), ("quantised", times[peers:])]:
        runtimes.print_row([name, *row, runtimes.advantage(row)])
    cosines = [cosine(run(feed), originals[0](feed)) for run in quantized]
    runtimes.print_row(["cosine with FP32", *(f"{value:.4f}" for value in cosines), ""])
    return 0 if cosines[-1] >= args.least_cosine else 1


if __name__ == "__main__":
    sys.exit(main())
