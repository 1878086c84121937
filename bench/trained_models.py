"""Checks two trained models against ONNX Runtime. Exits 1 if an error is too large.

    pip install onnxruntime huggingface_hub timm onnxscript
    python bench/trained_models.py FOLDER [--device cuda]

Models that FOLDER lacks are downloaded from Hugging Face: Xenova/all-MiniLM-L6-v2 as
minilm/model.onnx, and timm/resnet50.a1_in1k, exported, as resnet50/model.onnx.
"""

import argparse
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import ingot

Feed = dict[str, NDArray[Any]]
LARGEST_ERROR = 1e-4


def fetch_minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def fetch_resnet(path: Path) -> None:
    import timm
    import torch

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, input_names=["images"])


def sentences(random: np.random.Generator) -> Iterator[Feed]:
    for batch, length in [(1, 1), (1, 16), (2, 37), (8, 128), (3, 5), (1, 512), (1, 16)]:
        lengths = random.integers(1, length + 1, (batch, 1))
        yield {
            "input_ids": random.integers(1000, 30000, (batch, length)),
            "attention_mask": (np.arange(length) < lengths).astype(np.int64),
            "token_type_ids": random.integers(0, 2, (batch, length)),
        }


def images(random: np.random.Generator) -> Iterator[Feed]:
    """Noise, and blocks of colour, whose flat areas are more like a photograph's."""
    for block in [1, 8, 32]:
        coarse = random.standard_normal((1, 3, 224 // block, 224 // block), np.float32)
        yield {"images": coarse.repeat(block, axis=2).repeat(block, axis=3)}


MODELS = {"minilm": (fetch_minilm, sentences), "resnet50": (fetch_resnet, images)}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    errors = []
    for name, (fetch, make_feeds) in MODELS.items():
        path = args.folder / name / "model.onnx"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            fetch(path)
        engine = ingot.build(path, device=args.device)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        for feed in make_feeds(np.random.default_rng(0)):
            [actual], [expected] = engine.run(feed).values(), session.run(None, feed)
            errors.append(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
            shape = next(iter(feed.values())).shape
            print(f"{name} {shape} on {engine.device}: relative L2 error {errors[-1]:.1e}")
    return 0 if all(error < LARGEST_ERROR for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
