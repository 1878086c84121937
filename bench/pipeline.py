"""Compares a two-stage pipeline, fed from the host, with its engines' compute alone.

    python bench/pipeline.py MODEL.onnx [--device cuda] [--precision fp16] [--batch 64]

MODEL takes one batch of 224x224 images. The first stage turns uint8 pixels into that batch, and the
second is the model.
"""

import argparse
import time

import numpy as np

import ingot
from ingot import vision


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--items", type=int, default=200)
    args = parser.parse_args()

    name = ingot.Network.from_onnx(args.model).inputs[0].name
    shapes = {name: (args.batch, 3, 224, 224)}
    model = ingot.build(args.model, device=args.device, precision=args.precision, shapes=shapes)
    net = ingot.Network()
    image = vision.add_image_input(
        net,
        "image",
        channel_order="rgb",
        scale=1 / 255,
        mean=0.45,
        std=0.22,
        source_size=(224, 224),
    )
    net.mark_output(name, image.tensor)
    pixels = np.random.default_rng(0).integers(0, 256, (args.batch, 224, 224, 3), np.uint8)
    stages = [ingot.build(net, device=args.device, shapes={"image": pixels.shape}), model]

    keep = ingot.Network()
    keep.mark_output("image", keep.add_input("pixels", "uint8", pixels.shape))
    on_device = ingot.build(keep, device=args.device).context().enqueue({"pixels": pixels})
    first, second = (stage.context() for stage in stages)

    def compute_alone(items: int) -> None:
        for _ in range(items):
            second.enqueue(first.enqueue(on_device))
        second.synchronize()

    pipeline = ingot.Pipeline(stages)

    def through_pipeline(items: int) -> None:
        for _ in range(items):
            if pipeline.counts.pending == 8:
                pipeline.pull()
            pipeline.push({"image": pixels})
        while pipeline.counts.pending:
            pipeline.pull()

    rates = []
    for work in (compute_alone, through_pipeline):
        work(10)
        began = time.perf_counter()
        work(args.items)
        rates.append(args.items * args.batch / (time.perf_counter() - began))
    print(
        f"{model.device_description}: compute alone {rates[0]:.1f} images/s, "
        f"pipeline {rates[1]:.1f} ({rates[1] / rates[0]:.0%})"
    )


if __name__ == "__main__":
    main()
