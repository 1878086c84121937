"""Undoes the choices that PyTorch made for its own kernels, which its exporter cannot follow."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

aten = torch.ops.aten

_ATTENTION_KERNELS = {
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
}


def _attention(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    names = [argument.name for argument in kernel._schema.arguments]
    given = dict(zip(names, args, strict=False)) | dict(kwargs)
    query, key, causal = given["query"], given["key"], given.get("is_causal", False)
    if given.get("dropout_p"):
        raise NotImplementedError("its attention draws on PyTorch's random numbers")
    # That kernel alone puts the diagonal in the lower right corner.
    from_the_end = causal and kernel is aten._scaled_dot_product_flash_attention.default
    if from_the_end and query.shape[2] != key.shape[2]:
        raise NotImplementedError("its causal attention has more keys than queries")
    result = aten.scaled_dot_product_attention(
        query,
        key,
        given["value"],
        given.get("attn_bias", given.get("attn_mask")),
        is_causal=causal,
        scale=given.get("scale"),
        enable_gqa=bool(query.shape[1] != key.shape[1]),
    )
    # The other results serve only the backward pass.
    return [result] + [None] * (len(kernel._schema.returns) - 1)


class Portable(torch.fx.Interpreter):
    """Runs a pure graph with operators that are the same on every device."""

    def call_function(self, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if target in _ATTENTION_KERNELS:
            return _attention(target, args, kwargs)
        if target in (aten.view.default, aten._unsafe_view.default):
            # The strides that allowed a view were those of the kernels.
            return args[0].clone(memory_format=torch.contiguous_format).view(args[1])
        return target(*args, **kwargs)
