"""Quantises trained models for the batch-64 workloads of bench/gpu_peers.py. It needs no GPU.

    pip install scikit-image timm transformers onnxscript
    python bench/gpu_quantize.py FOLDER [WORKLOAD ...]    writes FOLDER/WORKLOAD/model.onnx

The images are crops of scikit-image's photographs, and the text is Python's language reference.
Half of each calibrates, and the other half gives the cosine similarity to FP32.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import skimage
import timm
import torch
import transformers
from torch import Tensor, nn

import ingot
from cpu_runtimes import Feed
from gpu_zoo import export
from quantized_models import cosines
from zoo import Hidden

BATCH, MAX_ERROR = 64, 0.008
PHOTOGRAPHS = ["astronaut", "coffee", "coins", "grass", "chelsea", "rocket", "camera", "clock"]


class Logits(Hidden):
    def forward(self, *inputs: Tensor) -> Tensor:
        return self.encoder(*inputs).logits


def crops(mean: float, deviation: float) -> list[Feed]:
    feeds = []
    for name in PHOTOGRAPHS:
        pixels = getattr(skimage.data, name)()
        pixels = skimage.color.gray2rgb(pixels) if pixels.ndim == 2 else pixels
        pixels = (skimage.transform.resize(pixels, (288, 288)) - mean) / deviation
        for crop in (pixels[:224, :224], pixels[64:, :63:-1]):
            feeds.append({"images": crop.transpose(2, 0, 1)[None].astype(np.float32)})
    return feeds


def resnet() -> tuple[nn.Module, list[Feed]]:
    return timm.create_model("resnet50.a1_in1k", pretrained=True), crops(0.45, 0.226)


def vit() -> tuple[nn.Module, list[Feed]]:
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224"
    )
    return Logits(model), crops(0.5, 0.5)


def bert() -> tuple[nn.Module, list[Feed]]:
    name = "google-bert/bert-base-uncased"
    tokenize = transformers.AutoTokenizer.from_pretrained(name)
    texts = [text[400:] for text in topics.values() if len(text) > 1500][:16]
    options = {"max_length": 128, "truncation": True, "return_token_type_ids": False}
    feeds = [dict(tokenize(text, return_tensors="np", **options)) for text in texts]
    return Hidden(transformers.AutoModel.from_pretrained(name, add_pooling_layer=False)), feeds


MODELS = {"resnet50-b64": resnet, "bert-b64-s128": bert, "vit-b64": vit}


def write(name: str, folder: Path) -> None:
    model, feeds = MODELS[name]()
    samples, held_out = feeds[: len(feeds) // 2], feeds[len(feeds) // 2 :]
    folder.mkdir(parents=True, exist_ok=True)
    pair = {key: torch.tensor(value.repeat(2, 0)) for key, value in feeds[0].items()}
    original = export(model.eval(), pair, folder / "fp32.onnx", free_axes=1)
    path = folder / "model.onnx"
    layers = ingot.quantize(original, samples, path, max_error=MAX_ERROR).layers
    found = cosines(original, path, held_out)
    print(
        f"{name}: {sum(layer.quantized for layer in layers)} of {len(layers)} layers in int8; "
        f"mean cosine {np.mean(found):.4f}, least {min(found):.4f}"
    )
    quantized = onnx.load(path)
    for value in (*quantized.graph.input, *quantized.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = BATCH
    onnx.save(quantized, path)


if __name__ == "__main__":
    for workload in sys.argv[2:] or MODELS:
        write(workload, Path(sys.argv[1], workload))
