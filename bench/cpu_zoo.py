"""More architectures for bench/cpu_peers.py, at odd sizes, in batches and on long sequences.

python bench/cpu_zoo.py OUT_DIR [WORKLOAD ...]    writes OUT_DIR/WORKLOAD/{model.onnx,inputs.npz}
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import Tensor, nn

from zoo import Hidden, Inputs, Recurrent, Workload, bert, frames, tokens, varied


def fitted(model: nn.Module) -> nn.Module:
    """Batch-norm statistics are fitted first; otherwise random weights overflow or vanish."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.2, 0.6)
    with torch.no_grad():
        varied(model).train()(torch.randn(4, 3, 96, 96))
    return model


def classifier(name: str, **options: bool) -> Callable[[], nn.Module]:
    return lambda: fitted(torchvision.models.get_model(name, **options))


def video() -> nn.Module:
    return varied(torchvision.models.get_model("r2plus1d_18"))


def speech() -> nn.Module:
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    config = Wav2Vec2Config(
        hidden_size=240, num_hidden_layers=4, intermediate_size=960, conv_dim=[200] * 7
    )
    return varied(Hidden(Wav2Vec2Model(config)))


class Segmenter(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = torchvision.models.get_model(name, weights_backbone=None)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)["out"]


class UNet(nn.Module):
    """With the group norms, SiLU and upsampling of a diffusion model's."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self.block(*pair) for pair in [(3, 32), (32, 64), (64, 128)])
        self.up = nn.ModuleList(self.block(*pair) for pair in [(192, 64), (96, 32)])

    @staticmethod
    def block(before: int, after: int) -> nn.Module:
        convolution = nn.Conv2d(before, after, 3, padding=1)
        return nn.Sequential(convolution, nn.GroupNorm(8, after), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            x = block(nn.functional.avg_pool2d(x, 2) if skips else x)
            skips.append(x)
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([nn.functional.interpolate(x, scale_factor=2), skip], 1))
        return x


def images(batch: int, height: int, width: int) -> Callable[[], Inputs]:
    return lambda: {"images": torch.randn(batch, 3, height, width)}


WORKLOADS = {
    "convnext-tiny": Workload(classifier("convnext_tiny"), images(1, 160, 224)),
    "deeplabv3": Workload(
        lambda: fitted(Segmenter("deeplabv3_mobilenet_v3_large")), images(1, 257, 321)
    ),
    "densenet121": Workload(classifier("densenet121"), images(1, 199, 173)),
    "efficientnet-b0": Workload(classifier("efficientnet_b0"), images(1, 227, 251)),
    "googlenet": Workload(
        classifier("googlenet", aux_logits=False, init_weights=False), images(1, 211, 243)
    ),
    "lraspp": Workload(lambda: fitted(Segmenter("lraspp_mobilenet_v3_large")), images(1, 301, 403)),
    "lstm-b8-t333": Workload(lambda: Recurrent(nn.LSTM, 150, True), frames(333, 8, 150)),
    "tinybert-b8-s77": Workload(lambda: bert(312, 4), tokens(8, 77)),
    "minilm-s509": Workload(lambda: bert(384, 6), tokens(1, 509)),
    "mnasnet-b8": Workload(classifier("mnasnet0_75"), images(8, 113, 127)),
    "mobilenetv3-small-b8": Workload(classifier("mobilenet_v3_small"), images(8, 160, 160)),
    "regnet-y": Workload(classifier("regnet_y_400mf"), images(1, 224, 224)),
    "resnet18-b8": Workload(classifier("resnet18"), images(8, 97, 131)),
    "resnext50": Workload(classifier("resnext50_32x4d"), images(1, 160, 160)),
    "shufflenetv2": Workload(classifier("shufflenet_v2_x1_0"), images(1, 224, 224)),
    "squeezenet": Workload(classifier("squeezenet1_1"), images(1, 227, 227)),
    "swin-t": Workload(classifier("swin_t"), images(1, 160, 200)),
    "unet": Workload(lambda: varied(UNet()), images(1, 136, 200)),
    "video-r2plus1d": Workload(video, lambda: {"frames": torch.randn(1, 3, 5, 56, 72)}),
    "wav2vec2-small": Workload(speech, lambda: {"sound": torch.randn(1, 23456)}),
}


def export(name: str, folder: Path) -> None:
    model, inputs = WORKLOADS[name].build()
    folder.mkdir(parents=True, exist_ok=True)
    arguments = tuple(inputs.values())
    torch.onnx.export(
        model, arguments, folder / "model.onnx", input_names=list(inputs), dynamo=False
    )
    np.savez(folder / "inputs.npz", **{key: value.numpy() for key, value in inputs.items()})


if __name__ == "__main__":
    for workload in sys.argv[2:] or WORKLOADS:
        export(workload, Path(sys.argv[1]) / workload)
