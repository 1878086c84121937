"""Draws labelled boxes on a photograph, with DETR. See README.md."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw

import ingot
from ingot import vision

MODEL = "facebook/detr-resnet-50"
SIZE = (608, 800)


def export(path: Path) -> dict[int, str]:
    """Writes the trained model as ONNX, and returns the names of its classes."""
    import torch
    from transformers import DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained(MODEL).eval()

    class Heads(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            result = self.model(pixels)
            return result.logits, result.pred_boxes

    names = {"input_names": ["pixels"], "output_names": ["logits", "pred_boxes"]}
    torch.onnx.export(Heads().eval(), (torch.zeros(1, 3, *SIZE),), path, dynamo=False, **names)
    return dict(model.config.id2label)


def build(path: Path, labels: dict[int, str]) -> ingot.Engine:
    """One engine, from the pixels of any photograph to boxes on it."""
    net = ingot.Network.from_onnx(path)
    image = vision.add_image_input(
        net,
        "image",
        replaces="pixels",
        channel_order="rgb",
        scale=1 / 255,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
    )
    # The last class is "no object".
    scores = net.op("Softmax", net.unmark_output("logits"), axis=-1)
    scores = net.op("Slice", scores, [0], [-1], [2])
    boxes = net.unmark_output("pred_boxes")
    found = vision.add_box_decoder(
        net, boxes, scores, image, format="cxcywh", normalized=True, score_threshold=0.8
    )
    for name, tensor in found._asdict().items():
        net.mark_output(name, tensor)
    net.set_metadata("labels", json.dumps(labels))
    return ingot.build(net)


def draw(engine: ingot.Engine, photograph: Path, output: Path) -> None:
    pixels = vision.read_image(photograph)
    found = {name: rows[0] for name, rows in engine.run({"image": pixels[None]}).items()}
    labels = json.loads(engine.metadata["labels"])
    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)
    for i in range(found["counts"]):
        box = [round(float(edge)) for edge in found["boxes"][i]]
        text = f"{labels[str(found['classes'][i])]} {found['scores'][i]:.0%}"
        pen.rectangle(box, outline="yellow", width=3)
        pen.text(
            (box[0] + 6, box[1] + 4),
            text,
            "yellow",
            font_size=18,
            stroke_width=2,
            stroke_fill="black",
        )
        print(text, box)
    picture.save(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph", type=Path, help="a JPEG or PNG file")
    parser.add_argument("output", type=Path, help="the picture to write")
    parser.add_argument("--engine", type=Path, default=Path("detr.ingot"), help="made if absent")
    args = parser.parse_args()
    if args.output.resolve() == args.photograph.resolve():
        parser.error("the output would replace the photograph")
    if not args.engine.exists():
        with TemporaryDirectory() as folder:
            model = Path(folder) / "detr.onnx"
            build(model, export(model)).save(args.engine)
    draw(ingot.load(args.engine), args.photograph, args.output)


if __name__ == "__main__":
    main()
