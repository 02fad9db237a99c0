"""The tensors that a run keeps beside the model: Adam's moments, the best weights and the average (§6.1)."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..errors import UserError

STATE_FILE = "training_state.safetensors"
Weights = dict[str, Tensor]


class Snapshots:
    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.best: Weights = {}
        self.average: Weights = {}
        self.averaged = 0
        self.moments: dict[str, Weights] = {}  # By parameter name, until there is an optimiser to take them.

    def current(self) -> Weights:
        weights = self.model.named_parameters()
        return {name: weight.detach().to("cpu", copy=True) for name, weight in weights if weight.requires_grad}

    def add_to_average(self) -> None:
        self.averaged += 1
        for name, weight in self.current().items():
            self.average.setdefault(name, weight).lerp_(weight, 1 / self.averaged)

    @torch.no_grad()
    def put_in_model(self, weights: Weights) -> None:
        for name, weight in weights.items():
            self.model.get_parameter(name).copy_(weight)

    def restore_moments(self, optimizer: torch.optim.Optimizer) -> None:
        for name, weight in self.model.named_parameters():
            if name in self.moments:
                optimizer.state[weight] = {
                    key: value.to(weight.device) for key, value in self.moments.pop(name).items()
                }

    def write(self, folder: Path, optimizer: torch.optim.Optimizer | None) -> None:
        tensors = {f"best/{name}": weight for name, weight in self.best.items()}
        tensors |= {f"average/{name}": weight for name, weight in self.average.items()}
        for name, weight in self.model.named_parameters():
            state = optimizer.state.get(weight, {}) if optimizer else {}
            tensors |= {f"{key}/{name}": value for key, value in state.items()}
        save_file(tensors | {"averaged": torch.tensor(self.averaged)}, folder / STATE_FILE)

    def read(self, folder: Path) -> None:
        try:
            tensors = load_file(folder / STATE_FILE)
        except (OSError, SafetensorError) as error:
            raise UserError(
                f"Cannot resume: {folder} is damaged ({error}). Start again with `overwrite=True`."
            ) from error
        self.averaged = int(tensors.pop("averaged"))
        for key, mapped in tensors.items():
            kind, _, name = key.partition("/")
            tensor = mapped.clone()  # The file is about to be deleted.
            if kind in ("best", "average"):
                getattr(self, kind)[name] = tensor
            else:
                self.moments.setdefault(name, {})[kind] = tensor
