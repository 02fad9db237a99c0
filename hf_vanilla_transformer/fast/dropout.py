"""Dropout for a CPU, where drawing the random numbers takes a tenth of a small model's step."""

import math
from contextvars import ContextVar

import torch
from torch import Tensor, nn

# Threads that shared PyTorch's generator would draw from it in any order, and a run could not be repeated.
GENERATOR: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


def is_plain_cpu(tensor: Tensor) -> bool:
    """False on a GPU, in a traced graph and under `torch.func`, where PyTorch's own choice is the best."""
    if not tensor.is_cpu or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    return not getattr(torch._C, "_are_functorch_transforms_active", bool)()


class FastDropout(nn.Dropout):
    """Cuts each 64-bit random number into four draws. PyTorch makes one per element, on a single thread."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return input
        if self.p == 1 or not is_plain_cpu(input):
            return super().forward(input)
        count = input.numel()
        numbers = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None, generator=GENERATOR.get())
        draws = numbers.view(torch.int16)[:count].view(input.shape)
        kept = draws.ge_(min(math.ceil((self.p - 0.5) * 2**16), 2**15 - 1))
        scale = input.new_ones(()) / (1 - self.p)
        if scale.itemsize == 2:  # 0 or 1 times the scale's bits is the mask already, with no slow cast.
            return input * kept.mul_(scale.view(torch.int16)).view(input.dtype)
        return input * kept.to(input.dtype).mul_(scale)
