"""Quantises a model, and measures the result on inputs that calibration has not seen.

    python bench/quantized_models.py MODEL.onnx SAMPLES HELD_OUT [--output int8.onnx]

SAMPLES and HELD_OUT are folders of npz files. An output that exists is measured as it is.
"""

import argparse
from pathlib import Path

import numpy as np

import ingot
from cpu_runtimes import Feed


def cosines(original: Path, quantized: Path, feeds: list[Feed]) -> list[float]:
    """Of the first output, on the CPU."""
    engines = [ingot.build(path, device="cpu") for path in (original, quantized)]
    found = []
    for feed in feeds:
        a, b = (next(iter(engine.run(feed).values())).ravel() for engine in engines)
        found.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("model", "samples", "held_out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--output", type=Path, default=Path("int8.onnx"))
    args = parser.parse_args()
    if not args.output.exists():
        ingot.quantize(args.model, args.samples, args.output)
    feeds = [dict(np.load(path)) for path in sorted(args.held_out.glob("*.npz"))]
    found = cosines(args.model, args.output, feeds)
    print(f"cosine on {len(found)} inputs: mean {np.mean(found):.4f}, least {min(found):.4f}")


if __name__ == "__main__":
    main()
