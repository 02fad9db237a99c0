"""Quicker routes to PyTorch's own results on a CPU. There is no new mathematics here."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

SMALLEST_ONEDNN_PRODUCT = 1_500_000  # Multiply-adds. Below it, calling oneDNN costs more than it saves.
TOP_K_GROUP = 48


@cache
def prefers_onednn() -> bool:
    """PyTorch multiplies fp32 matrices with MKL, which leaves AVX-512 unused on AMD. oneDNN, also bundled, uses it."""
    cpu = cpu_capabilities()
    is_amd_with_avx512 = "AMD" in cpu.get("cpu_name", "") and bool(cpu.get("avx512_f"))
    return is_amd_with_avx512 and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def cpu_capabilities() -> Mapping[str, Any]:
    """Empty for a PyTorch that is too old to tell."""
    return getattr(torch.cpu, "get_capabilities", dict)()


def is_plain_cpu(tensor: Tensor) -> bool:
    """False on a GPU, in a traced graph and under `torch.func`, where PyTorch's own choice is the best."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()
    return tensor.is_cpu and not is_traced


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`nn.functional.linear`: inputs Wᵀ + b."""
    if (
        is_plain_cpu(inputs)
        and prefers_onednn()
        and inputs.dtype == weight.dtype == torch.float32
        and inputs.numel() * weight.shape[0] >= SMALLEST_ONEDNN_PRODUCT
        and not torch.is_autocast_enabled("cpu")
    ):
        return (_OneDnnLinear.apply if torch.is_grad_enabled() else _OneDnnLinear.forward)(inputs, weight, bias)
    return nn.functional.linear(inputs, weight, bias)


def weight_gradient(grad: Tensor, inputs: Tensor) -> Tensor:
    """gradᵀ inputs. The left factor gets copied, so the narrower one goes there."""
    return linear(inputs.T, grad.T).T if grad.shape[1] > inputs.shape[1] else linear(grad.T, inputs.T)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        rows = grad.reshape(-1, grad.shape[-1])
        return (
            linear(grad, weight.T) if for_inputs else None,
            weight_gradient(rows, inputs.reshape(len(rows), -1)) if for_weight else None,
            rows.sum(dim=0) if for_bias else None,
        )


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.topk(k)` for (rows, columns). Only the k groups of columns with the best maxima need a search."""
    group_count = scores.shape[1] // TOP_K_GROUP
    if not scores.is_cpu or len(scores) == 1 or group_count < 4 * k:
        return scores.topk(k)
    grouped = group_count * TOP_K_GROUP
    groups = scores[:, :grouped].unflatten(1, (TOP_K_GROUP, group_count)).amax(dim=1).topk(k).indices
    members = (groups[..., None] + torch.arange(0, grouped, group_count)).flatten(1)
    columns = torch.cat([members, torch.arange(grouped, scores.shape[1]).expand(len(scores), -1)], dim=1)
    values, places = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, places)
