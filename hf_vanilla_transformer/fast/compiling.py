"""What `torch.compile` needs around it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ..errors import UserError
from ..paper.loss import IGNORED

MULTIPLE = 8  # It suits a GPU's tensor cores, and leaves few shapes.


@contextmanager
def explaining_compiler_errors() -> Iterator[None]:
    try:
        yield
    except torch._dynamo.exc.BackendCompilerFailed as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"Compiling failed. It needs a C++ compiler, or else leave out `compile`. {cause}") from error


def in_few_shapes(batch: dict[str, Tensor], pad_id: int, most_length: int) -> dict[str, Tensor]:
    """Pads the rows and the lengths to a multiple. The added rows repeat the first, and have no labels."""
    fillers, spare = {"input_ids": pad_id, "attention_mask": 0, "labels": IGNORED}, -len(batch["labels"]) % MULTIPLE
    padded = {}
    for name, tensor in batch.items():
        first = torch.full_like(tensor[:1], IGNORED) if name == "labels" else tensor[:1]
        tensor = torch.cat([tensor, *[first] * spare])
        if tensor.ndim == 2 and not tensor.is_floating_point():  # A classifier's labels have no length.
            length = tensor.shape[1]
            tensor = nn.functional.pad(tensor, (0, min(-length % MULTIPLE, most_length - length)), value=fillers[name])
        padded[name] = tensor
    return padded
