"""Times GPT-2 in FP16 at batch 1, from a prompt of 128 tokens to 128 new ones, in milliseconds.

    python bench/gpu_decoding.py

The peer is torch.compile with a static cache under CUDA graphs; it picks its tokens on the GPU and
never waits for one. Ingot's Decoder returns each token's logits to the host. Weights are random.
An error is the most by which a chosen token's FP32 logit trails the best, in standard deviations.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import ingot
from gpu_jobs import Row, Turns, side_by_side
from gpu_timing import captured
from zoo import varied

LAYERS, HEADS, WIDTH, VOCABULARY, POSITIONS = 12, 12, 768, 50257, 1024
PROMPT, NEW = 128, 128
LARGEST_ERROR = 0.02
# Takes an entry of the cache and its new positions, and gives all that attention sees.
Cache = Callable[[int, Tensor], Tensor]
Generate = Callable[[], list[int]]


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.inward, self.outward = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor, mask: Tensor, cache: Cache, entry: int) -> Tensor:
        parts = self.inward(self.first_norm(x)).split(WIDTH, -1)
        q, k, v = (part.reshape(1, -1, HEADS, WIDTH // HEADS).transpose(1, 2) for part in parts)
        y = functional.scaled_dot_product_attention(q, cache(entry, k), cache(entry + 1, v), mask)
        x = x + self.outward(y.transpose(1, 2).reshape(1, -1, WIDTH))
        return x + self.down(functional.gelu(self.up(self.second_norm(x)), approximate="tanh"))


class Gpt2(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(POSITIONS, WIDTH)
        for table in (self.tokens, self.places):
            nn.init.normal_(table.weight, std=0.02)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)

    def logits(self, ids: Tensor, places: Tensor, seen: int, cache: Cache, last: int = 1) -> Tensor:
        """Of the last positions, where attention sees `seen` keys."""
        visible = torch.arange(seen, device=ids.device) <= places[0, :, None]
        x = self.tokens(ids) + self.places(places)
        mask = torch.where(visible, 0.0, -1e4).to(x.dtype)
        for index, layer in enumerate(self.layers):
            x = layer(x, mask, cache, 2 * index)
        return functional.linear(self.norm(x[:, -last:]), self.tokens.weight)

    def forward(self, ids: Tensor, places: Tensor, *pasts: Tensor) -> tuple[Tensor, ...]:
        presents = []

        def extend(entry: int, new: Tensor) -> Tensor:
            presents.append(torch.cat([pasts[entry], new], 2))
            return presents[-1]

        return self.logits(ids, places, pasts[0].shape[2] + ids.shape[1], extend), *presents


def export(model: Gpt2, path: Path) -> None:
    entries = range(2 * LAYERS)
    pasts = [torch.zeros(1, HEADS, 3, WIDTH // HEADS) for _ in entries]
    free = {"ids": {1: "length"}, "places": {1: "length"}}
    free |= {f"past{entry}": {2: "past"} for entry in entries}
    torch.onnx.export(
        model,
        (torch.tensor([[1, 2]]), torch.tensor([[3, 4]]), *pasts),
        path,
        input_names=list(free),
        output_names=["logits", *(f"present{entry}" for entry in entries)],
        dynamic_axes=free,
        dynamo=False,
    )


def with_ingot(path: Path, prompt: Tensor) -> Generate:
    decoder = ingot.Decoder(path, device="cuda", precision="fp16")
    first, places = prompt.cpu().numpy(), np.arange(PROMPT + NEW)[None]

    def generate() -> list[int]:
        decoding, ids, tokens = decoder.start(), first, []
        for end in range(PROMPT, PROMPT + NEW):
            outputs = decoding.run({"ids": ids, "places": places[:, end - ids.shape[1] : end]})
            ids = outputs["logits"].argmax(-1)
            tokens.append(ids.item())
        return tokens

    return generate


def with_peer(model: Gpt2, prompt: Tensor) -> Generate:
    shape = (1, HEADS, PROMPT + NEW, WIDTH // HEADS)
    entries = [torch.zeros(shape).half().cuda() for _ in range(2 * LAYERS)]
    sequence = torch.zeros(1, PROMPT + NEW + 1).long().cuda()
    sequence[:, :PROMPT] = prompt
    start, place = torch.arange(PROMPT).cuda()[None], torch.zeros(1, 1).long().cuda()

    def advance(places: Tensor, place: Tensor, sequence: Tensor, entries: list[Tensor]) -> None:
        def store(entry: int, new: Tensor) -> Tensor:
            entries[entry][:, :, places[0]] = new
            return entries[entry]

        token = model.logits(sequence[:, places[0]], places, PROMPT + NEW, store).argmax(-1)
        place.copy_(places[:, -1:] + 1)
        sequence[:, place[0]] = token

    step = torch.compile(advance, dynamic=False)
    prefill = captured(lambda: step(start, place, sequence, entries))
    decode = captured(lambda: step(place.clone(), place, sequence, entries))

    def generate() -> list[int]:
        prefill()
        for _ in range(NEW - 1):
            decode()
        return list(sequence[0, PROMPT:-1].tolist())

    return generate


def error_of(model: Gpt2, prompt: Tensor, tokens: list[int]) -> float:
    ids = torch.cat([prompt, torch.tensor([tokens]).cuda()], 1)
    places = torch.arange(PROMPT + NEW - 1).cuda()[None]
    logits = model.logits(ids[:, :-1], places, PROMPT + NEW - 1, lambda _, new: new, NEW)[0]
    chosen = logits[range(NEW), tokens]
    return float(((logits.amax(1) - chosen) / logits.std()).max())


def wall_ms(generate: Generate) -> float:
    began = time.perf_counter()
    generate()
    return round(1000 * (time.perf_counter() - began), 2)


def measure(turns: Turns) -> Row:
    def make() -> nn.Module:
        torch.manual_seed(0)
        return varied(Gpt2()).eval()

    model = make()
    export(model, turns.folder / "model.onnx")
    model.cuda()
    prompt = torch.randint(VOCABULARY, (1, PROMPT)).cuda()
    runs = {"peer": with_peer(make().half().cuda(), prompt)}
    row: Row = {}
    with turns.alone():
        runs["ingot"] = with_ingot(turns.folder / "model.onnx", prompt)
        for label, run in runs.items():
            times = [wall_ms(run) for _ in range(11)]
            row |= {label: statistics.median(times), f"{label}_first": times[0]}
            row[f"{label}_error"] = round(error_of(model, prompt, run()), 4)
    if row["ingot_error"] <= LARGEST_ERROR:
        row["ratio"] = round(row["peer"] / row["ingot"], 2)
    return row


if __name__ == "__main__":
    sys.exit(0 if any("ratio" in row for row in side_by_side({"gpt2": measure})) else 1)
