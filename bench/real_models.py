"""Checks and times trained models beside ONNX Runtime. Exits 1 if any result departs.

    pip install onnxruntime pillow scikit-learn scipy tokenizers transformers
    python bench/real_models.py FOLDER [NAME...] [--device cuda] [--repeats 5]

FOLDER has a folder for each model that is to run:

    distilgpt2, smollm, t5-small, whisper-tiny, detr, vit, dinov2, wav2vec2
            as `optimum-cli export onnx --model REPOSITORY FOLDER/NAME` writes them
    piper   en_US-ljspeech-medium of rhasspy/piper-voices, as model.onnx and config.json
    silero  silero_vad.onnx of the silero-vad package, as model.onnx

The piper voice speaks the sound that the other models hear.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import ingot

Array = NDArray[Any]
Feed = dict[str, Array]
Run = Callable[[Feed], Feed]

LARGEST_ERROR = 1e-3
RATE = 16000
TEXT = "The quick brown fox jumps over the lazy dog, and the river runs down to the sea. "
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ. "  # noqa: RUF001


class Peer:
    """Opens each file once."""

    def __init__(self) -> None:
        self.open = cache(self.compile)

    def compile(self, path: Path) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Its idle threads would otherwise spin while Ingot is timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(self, path: Path, feed: Feed) -> Feed:
        session = self.open(path)
        names = [each.name for each in session.get_outputs()]
        return dict(zip(names, session.run(None, feed), strict=True))

    def input_shapes(self, path: Path) -> dict[str, Any]:
        return {each.name: each.shape for each in self.open(path).get_inputs()}

    def start(self, path: Path) -> Run:
        """Feeds each present back as the next past."""
        shapes = self.input_shapes(path)
        past = {
            name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
            for name, shape in shapes.items()
            if name.startswith("past")
        }
        if "use_cache_branch" in shapes:
            past["use_cache_branch"] = np.array([False])

        def step(feed: Feed) -> Feed:
            outputs = self.run(path, feed | past)
            for name in past:
                present = outputs.get(name.replace("past_key_values", "present"), np.array([True]))
                past[name] = present if present.size else past[name]
            return outputs

        return step


class Engines(Peer):
    def __init__(self, device: str) -> None:
        self.open = cache(partial(ingot.build, device=device))

    def run(self, path: Path, feed: Feed) -> Feed:
        outputs: Feed = self.open(path).run(feed)
        return outputs

    def input_shapes(self, path: Path) -> dict[str, Any]:
        return {each.name: each.shape for each in self.open(path).inputs}


class Decoders(Engines):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.open_decoder = cache(partial(ingot.Decoder, device=device))

    def start(self, path: Path) -> Run:
        return self.open_decoder(path).start().run


Tasks = Iterator[tuple[str, Callable[[Peer], list[Array]]]]


def once(path: Path, feed: Feed) -> Callable[[Peer], list[Array]]:
    return lambda runtime: list(runtime.run(path, feed).values())


def tokens_of(folder: Path, text: str) -> Array:
    from tokenizers import Tokenizer

    return np.array([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids])


def greedy(step: Run, ids: Array, count: int, more: Callable[[int, int], Feed]) -> list[Array]:
    """The tokens and the last logits. `more` gives the other inputs for a range of positions."""
    tokens, length = [], 0
    for _ in range(count):
        logits = step({"input_ids": ids} | more(length, length + ids.shape[1]))["logits"][:, -1:]
        length += ids.shape[1]
        ids = logits.argmax(-1)
        tokens.append(ids)
    return [np.concatenate(tokens), logits]


def causal(folder: Path) -> Tasks:
    def more(start: int, end: int) -> Feed:
        positions = np.arange(start, end)[None]
        return {"attention_mask": np.ones((1, end), np.int64), "position_ids": positions}

    def generate(ids: Array, runtime: Peer) -> list[Array]:
        return greedy(runtime.start(folder / "model.onnx"), ids, 16, more)

    for ids in (tokens_of(folder, TEXT), tokens_of(folder, TEXT * 16)):
        yield f"{ids.size} + 16 tokens", partial(generate, ids)


def transcribe(folder: Path, feed: Feed, first: list[int], runtime: Peer) -> list[Array]:
    hidden = runtime.run(folder / "encoder_model.onnx", feed)["last_hidden_state"]
    fixed = {"encoder_hidden_states": hidden}
    if "attention_mask" in feed:
        fixed["encoder_attention_mask"] = feed["attention_mask"]
    step = runtime.start(folder / "decoder_model_merged.onnx")
    return greedy(step, np.array([first]), 16, lambda *_: fixed)


def t5(folder: Path) -> Tasks:
    for repeats in (1, 8):
        ids = tokens_of(folder, "translate English to German: " + TEXT * repeats)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        yield f"{ids.size} + 16 tokens", partial(transcribe, folder, feed, [0])


def spoken(folder: Path, repeats: int) -> Feed:
    codes = json.loads((folder / "config.json").read_text())["phoneme_id_map"]
    ids = [codes[letter][0] for letter in "_".join(f"^{PHONEMES * repeats}$")]
    scales = np.array([0, 1, 0], np.float32)
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


def speech(folder: Path, repeats: int) -> Array:
    from scipy.signal import resample_poly

    voice = folder.parent / "piper"
    sound = Peer().run(voice / "model.onnx", spoken(voice, repeats))["output"].ravel()
    return np.asarray(resample_poly(sound, RATE, 22050), np.float32)


def piper(folder: Path) -> Tasks:
    for feed in (spoken(folder, 1), spoken(folder, 3)):
        yield f"{feed['input'].size} symbols", once(folder / "model.onnx", feed)


def whisper(folder: Path) -> Tasks:
    from transformers import WhisperFeatureExtractor

    english_text = [50258, 50259, 50359, 50363]
    # The model always hears 30 s, so a shorter prompt is what changes its shapes.
    for repeats, first in ((1, english_text), (3, english_text[:3]), (9, english_text[:1])):
        sound = speech(folder, repeats)
        features = WhisperFeatureExtractor()(sound, sampling_rate=RATE)["input_features"]
        feed = {"input_features": np.asarray(features)}
        label = f"{sound.size / RATE:.1f} s, {len(first)} + 16 tokens"
        yield label, partial(transcribe, folder, feed, first)


def wav2vec2(folder: Path) -> Tasks:
    sound = speech(folder, 1)
    for part in (sound[:RATE], sound):
        feed = {"input_values": part[None] / part.std()}
        yield f"{part.size / RATE:.1f} s", once(folder / "model.onnx", feed)


def silero(folder: Path) -> Tasks:
    sound = speech(folder, 1)

    def stream(rate: int, runtime: Peer) -> list[Array]:
        samples, step, overlap = sound[:: RATE // rate], rate // 125 * 4, rate // 250
        state, chances = np.zeros((2, 1, 128), np.float32), []
        for start in range(overlap, samples.size - step, step):
            chunk = samples[None, start - overlap : start + step]
            feed = {"input": chunk, "state": state, "sr": np.array(rate)}
            chance, state = runtime.run(folder / "model.onnx", feed).values()
            chances.append(chance)
        return [np.concatenate(chances), state]

    for rate in (RATE, RATE // 2):
        yield f"{sound.size / RATE:.1f} s at {rate} Hz", partial(stream, rate)


def photographs(sizes: list[tuple[int, int, int]], folder: Path) -> Tasks:
    from PIL import Image
    from sklearn.datasets import load_sample_images

    for batch, height, width in sizes:
        images = [Image.fromarray(each) for each in load_sample_images().images[:batch]]
        pixels = np.stack([np.asarray(each.resize((width, height))) for each in images])
        feed = {"pixel_values": np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / 64 - 2, "f")}
        yield f"{batch} x {height} x {width}", once(folder / "model.onnx", feed)


MODELS: dict[str, Callable[[Path], Tasks]] = {
    "distilgpt2": causal,
    "smollm": causal,
    "t5-small": t5,
    "whisper-tiny": whisper,
    "detr": partial(photographs, [(1, 427, 640), (2, 203, 301)]),
    "vit": partial(photographs, [(1, 224, 224), (2, 224, 224)]),
    "dinov2": partial(photographs, [(1, 224, 224), (1, 210, 322)]),
    "wav2vec2": wav2vec2,
    "piper": piper,
    "silero": silero,
}
DECODERS = ("distilgpt2", "smollm", "t5-small", "whisper-tiny")


def error_of(actual: Array, expected: Array) -> float:
    if actual.shape != expected.shape or expected.dtype.kind != "f":
        return 0 if np.array_equal(actual, expected) else np.inf
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    errors = []
    print("| model | input | through | error | ONNX Runtime, ms | Ingot, ms | ratio |")
    for name in args.names or [name for name in MODELS if (args.folder / name).exists()]:
        runtimes = {"peer": Peer(), "Engine": Engines(args.device)}
        if name in DECODERS:
            runtimes["Decoder"] = Decoders(args.device)
        for label, task in MODELS[name](args.folder / name):
            results = {kind: task(runtime) for kind, runtime in runtimes.items()}
            best = dict.fromkeys(runtimes, np.inf)
            for kind, runtime in list(runtimes.items()) * args.repeats:
                start = time.perf_counter()
                task(runtime)
                best[kind] = min(best[kind], 1000 * (time.perf_counter() - start))
            for kind in list(runtimes)[1:]:
                errors.append(np.max(list(map(error_of, results[kind], results["peer"]))))
                times = f"{best['peer']:.1f} | {best[kind]:.1f} | {best['peer'] / best[kind]:.2f}"
                print(f"| {name} | {label} | {kind} | {errors[-1]:.0e} | {times} |", flush=True)
    return 0 if errors and all(error < LARGEST_ERROR for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
