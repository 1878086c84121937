"""ONNX Runtime's options and providers, and what they mean to Ingot."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ingot._native import gpu_unavailable_reason

CPU = "CPUExecutionProvider"
GPUS = ("TensorrtExecutionProvider", "CUDAExecutionProvider")

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """Ingot reads `intra_op_num_threads`. The others tune parts that only ONNX Runtime has."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate` stops the runs that were given these options."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_available_providers() -> list[str]:
    """The providers that can be used on this machine, best first."""
    return [CPU] if gpu_unavailable_reason() else [*GPUS, CPU]


def get_device() -> str:
    return "CPU" if gpu_unavailable_reason() else "GPU"


def warn_of_unwritten_files(options: Any) -> None:
    cures = {"enable_profiling": "ingot bench --trace", "optimized_model_filepath": "ingot build"}
    for name, cure in cures.items():
        if getattr(options, name, None):
            warnings.warn(f"Ingot writes no file for {name}; use `{cure}`", stacklevel=3)


@dataclass(frozen=True)
class Provider:
    """One provider with its options, whose values are text, as in ONNX Runtime."""

    name: str
    options: dict[str, str]

    @property
    def gpu_index(self) -> int:
        return int(self.options.get("device_id", 0))

    @property
    def device(self) -> str:
        return "cpu" if self.name == CPU else f"cuda:{self.gpu_index}"

    @property
    def stream(self) -> int:
        return int(self.options.get("user_compute_stream", 0))

    @property
    def precision(self) -> str:
        flags = {"trt_fp16_enable": "fp16", "trt_bf16_enable": "bf16", "use_tf32": "tf32"}
        chosen = (p for flag, p in flags.items() if self.options.get(flag) in ("1", "True", "true"))
        return next(chosen, "fp32")

    @property
    def shapes(self) -> dict[str, list[list[int]]]:
        least, usual, most = (self._profile(part) for part in ("min", "opt", "max"))
        return {name: [least.get(name, s), s, most.get(name, s)] for name, s in usual.items()}

    def _profile(self, part: str) -> dict[str, list[int]]:
        key = f"trt_profile_{part}_shapes"
        text = self.options.get(key, "")
        entries = (entry.rpartition(":") for entry in text.split(",") if entry)
        try:
            return {name: [int(size) for size in shape.split("x")] for name, _, shape in entries}
        except ValueError:
            raise ValueError(f"{key} is {text!r}; expected 'ids:8x128,mask:8x128'") from None


def choose_provider(
    providers: Providers | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> Provider:
    """The first that can be used. As in ONNX Runtime, the CPU is the last resort of every list."""
    if isinstance(providers, str):
        raise TypeError(f"providers is {providers!r}; expected a list of names")
    if not providers:
        return Provider(CPU if gpu_unavailable_reason() else GPUS[-1], {})
    if provider_options and len(provider_options) != len(providers):
        raise ValueError(
            f"there are {len(providers)} providers and {len(provider_options)} provider_options"
        )
    for entry, listed in zip(providers, provider_options or [{}] * len(providers), strict=True):
        name, options = (entry, listed) if isinstance(entry, str) else entry
        provider = Provider(name, {key: str(value) for key, value in options.items()})
        if name == CPU:
            return provider
        reason = gpu_unavailable_reason(provider.gpu_index) if name in GPUS else "Ingot lacks it"
        if reason is None:
            return provider
        warnings.warn(f"{name} is passed over: {reason}", stacklevel=4)
    return Provider(CPU, {})
