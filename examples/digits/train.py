"""Trains the digit classifier, and writes it beside this script with its held-out images.

pip install scikit-learn torch onnxscript
python train.py
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

FOLDER = Path(__file__).parent
DARKEST = 16
EPOCHS = 60
BATCH = 64


def make_network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.4),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3, weight_decay=0.05)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()


def export(classifier: nn.Module, example: torch.Tensor) -> None:
    model = torch.onnx.export(
        classifier,
        (example,),
        input_names=["images"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    ).model_proto
    # The exporter's notes hold stack traces, with local paths.
    for item in [model.graph, *model.graph.node, *model.graph.value_info]:
        del item.metadata_props[:]
    onnx.helper.set_model_props(model, {"pixels": "0 is paper and 1 is ink"})
    onnx.save(model, FOLDER / "digits.onnx")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = (digits.images[:, None] / DARKEST).astype(np.float32)
    seen, held_out, seen_labels, labels = train_test_split(
        images, digits.target, test_size=0.2, stratify=digits.target, random_state=0
    )
    network = make_network()
    train(network, torch.from_numpy(seen), torch.from_numpy(seen_labels))

    classifier = nn.Sequential(network, nn.Softmax(dim=1)).eval()
    with torch.no_grad():
        probabilities = classifier(torch.from_numpy(held_out)).numpy()
    print(f"{(probabilities.argmax(1) == labels).sum()} of {len(labels)} held-out digits are right")

    export(classifier, torch.from_numpy(held_out[:2]))
    np.save(FOLDER / "sample.npy", held_out[:1])
    np.savez_compressed(
        FOLDER / "held_out.npz", images=held_out, labels=labels, probabilities=probabilities
    )


if __name__ == "__main__":
    main()
