"""Quantises a model, and measures the result on inputs that calibration has not seen.

    python bench/quantized_models.py MODEL.onnx SAMPLES HELD_OUT [--output int8.onnx]

SAMPLES and HELD_OUT are folders of npz files. An output that exists is measured as it is.
"""

import argparse
from pathlib import Path

import numpy as np

import ingot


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
    engines = [ingot.build(path, device="cpu", threads=1) for path in (args.model, args.output)]
    cosines = []
    for path in sorted(args.held_out.glob("*.npz")):
        inputs = dict(np.load(path))
        a, b = (next(iter(engine.run(inputs).values())).ravel() for engine in engines)
        cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    print(f"cosine on {len(cosines)} inputs: mean {np.mean(cosines):.4f}, least {min(cosines):.4f}")


if __name__ == "__main__":
    main()
