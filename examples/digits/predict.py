"""Draws a few handwritten digits that the model was not trained on, with what it reads in each."""

from pathlib import Path

import numpy as np

import ingot

FOLDER = Path(__file__).parent
SHADES = " .+#@"
SHOWN = 4


def main() -> None:
    engine = ingot.build(FOLDER / "digits.onnx")
    held_out = np.load(FOLDER / "held_out.npz")
    images, labels = held_out["images"], held_out["labels"]
    probabilities = engine.run({"images": images})["probabilities"]

    shades = np.rint(images[:SHOWN, 0] * (len(SHADES) - 1)).astype(int)
    for rows in shades.swapaxes(0, 1):
        print("  ".join("".join(2 * SHADES[shade] for shade in row) for row in rows).rstrip())
    captions = (f"reads {row.argmax()} ({row.max():.0%})" for row in probabilities[:SHOWN])
    print("  ".join(caption.center(16) for caption in captions).rstrip())
    right = (probabilities.argmax(axis=1) == labels).sum()
    print(f"\n{right} of {len(labels)} held-out digits are right, on {engine.device}")


if __name__ == "__main__":
    main()
