"""Streams ten minutes through Silero's voice detector, in float16 on a GPU and in float32.

    python bench/float16_stream.py silero_vad.onnx SPEECH.npy

SPEECH is a few seconds at 16 kHz. It is repeated at random loudness, between pauses and under
noise. The state is never reset. The exit status is 1 if the error grows.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import ingot

RATE, STEP, OVERLAP = 16000, 512, 64
Floats = NDArray[np.float32]


def conversation(speech: Floats, length: int) -> Floats:
    random = np.random.default_rng(0)
    turns = [
        np.pad(speech * random.uniform(0.1, 1), (0, int(random.integers(3 * RATE))))
        for _ in range(length // speech.size + 1)
    ]
    return np.asarray(np.concatenate(turns)[:length] + random.normal(0, 0.003, length), np.float32)


def chances(model: Path, sound: Floats, device: str, precision: str) -> Floats:
    engine = ingot.build(model, device=device, precision=precision, state={"state": "stateN"})
    stream = engine.context()
    stream.set_state({"state": np.zeros((2, 1, 128), np.float32)})
    chunks = sliding_window_view(sound, STEP + OVERLAP)[::STEP, None]
    return np.ravel([stream.run({"input": c, "sr": np.array(RATE)})["output"] for c in chunks])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--seconds", type=int, default=600)
    args = parser.parse_args()
    sound = conversation(np.load(args.speech), args.seconds * RATE)
    expected = chances(args.model, sound, "cpu", "fp32")
    actual = chances(args.model, sound, "cuda", "fp16")
    errors = np.abs(actual - expected)
    means = [part.mean() for part in np.array_split(errors, 10)]
    print("mean error in each tenth:", *(f"{mean:.1e}" for mean in means))
    changed = np.count_nonzero((actual > 0.5) != (expected > 0.5))
    print(f"largest {errors.max():.1e}; {changed} of {errors.size} decisions change")
    print(f"{np.mean(expected > 0.5):.0%} of the frames are speech")
    return int(not np.mean(means[-3:]) < 2 * np.mean(means[:3]))


if __name__ == "__main__":
    sys.exit(main())
