"""Runs two packages that were written for ONNX Runtime, with only `InferenceSession` swapped.

    pip install piper-tts silero-vad huggingface_hub
    python bench/ort_packages.py

Piper speaks some sentences, and Silero finds the speech in them. Exits 1 if Ingot's results differ
from ONNX Runtime's. Piper's voice is downloaded from Hugging Face.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import piper_tts
import silero_vad
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import ingot

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXT = "The kettle is on. Nobody has seen the cat since Tuesday, and the parcel came back."
RATE = 16000
LARGEST_ERROR = 1e-3


def timed(name: str, work: Callable[[], Any]) -> Any:
    """The time is that of the second call."""
    work()
    start = time.perf_counter()
    result = work()
    print(f"  {name}: {1000 * (time.perf_counter() - start):.0f} ms")
    return result


def speak() -> NDArray[np.float32]:
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = piper_tts.PiperVoice.load(model, config)
    # The two runtimes would draw different noise.
    plain = piper_tts.SynthesisConfig(noise_scale=0, noise_w_scale=0)
    pause = np.zeros(voice.config.sample_rate, np.float32)
    chunks = timed("piper", lambda: list(voice.synthesize(TEXT, plain)))
    audio = np.concatenate([part for chunk in chunks for part in (pause, chunk.audio_float_array)])
    positions = np.arange(0, len(audio), voice.config.sample_rate / RATE)
    return np.array(np.interp(positions, np.arange(len(audio)), audio), np.float32)


def find_speech(audio: NDArray[np.float32]) -> Any:
    model = silero_vad.load_silero_vad(onnx=True)
    spans = timed("silero", lambda: silero_vad.get_speech_timestamps(torch.tensor(audio), model))
    print(f"  speech at samples {[(span['start'], span['end']) for span in spans]}")
    return spans


def main() -> int:
    print("ONNX Runtime")
    expected_audio = speak()
    expected_spans = find_speech(expected_audio)

    onnxruntime.InferenceSession = ingot.InferenceSession
    print("Ingot")
    audio = speak()
    spans = find_speech(expected_audio)

    error = np.linalg.norm(audio - expected_audio) / np.linalg.norm(expected_audio)
    print(f"{len(audio) / RATE:.1f} s of audio, with a relative L2 error of {error:.1e}")
    return 0 if error < LARGEST_ERROR and spans and spans == expected_spans else 1


if __name__ == "__main__":
    sys.exit(main())
