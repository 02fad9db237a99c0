"""One update of the weights (§5). Its rows, dropout and learning rate all follow from the step's number."""

import atexit
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import GradientAccumulationPlugin, send_to_device
from torch import Tensor, nn
from transformers.modeling_outputs import Seq2SeqLMOutput

from ..batching import segment_ids
from ..data.batches import Encoded
from ..errors import UserError, option
from ..fast.chunked_loss import chunked_cross_entropy
from ..fast.decoding_step import explaining_compiler_errors
from ..fast.dropout import GENERATOR
from ..fast.kernels import fast_kernels, in_few_shapes, only_causal_masks
from ..fast.stock import suits_threads
from ..fast.threads import LEAST_TOKENS, WIDEST_SMALL_MODEL, Workers
from ..fields import token_limit
from ..model.checks import check_ids
from ..model.configuration import VanillaTransformerConfig
from ..model.translator import VanillaTransformerForConditionalGeneration
from ..paper.loss import IGNORED
from ..storage.loaded_model import LoadedModel
from .optimizers import new_optimizer
from .settings import Settings

Batch = dict[str, Any]


@contextmanager
def own_accelerator(device: torch.device) -> Iterator[Accelerator]:
    """Joins the other processes, if `torchrun` or `accelerate launch` started several."""
    if device.index:
        raise UserError(
            f"To train on {device}, set CUDA_VISIBLE_DEVICES={device.index} and use {option('device', 'cuda')}."
        )
    # Accelerate has one state for the whole process. The user's own Trainer must neither steer this run nor notice it.
    with ExitStack() as states:
        for state in (PartialState, AcceleratorState, GradientState):
            states.enter_context(_emptied(getattr(state, "_shared_state", {})))
        # Precision and accumulation are the recipe's, whatever a launcher's configuration says.
        accumulation = GradientAccumulationPlugin(num_steps=1)
        on_cpu, had_group = device.type == "cpu", _has_process_group()
        accelerator = Accelerator(cpu=on_cpu, mixed_precision="no", gradient_accumulation_plugin=accumulation)
        if _has_process_group() and not had_group:  # A group whose threads outlive Python can abort the process.
            atexit.register(lambda: _has_process_group() and torch.distributed.destroy_process_group())
        yield accelerator


def _has_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


@contextmanager
def _emptied(state: dict[str, Any]) -> Iterator[None]:
    before = dict(state)
    state.clear()
    try:
        yield
    finally:
        state.clear()
        state.update(before)


def loss_options(config: VanillaTransformerConfig) -> dict[str, Any]:
    """For a forward pass whose logits nobody reads."""
    return {"loss_only": True, "right_padded": True} if config.decoder_layers else {}


def _learns_on_threads(model: Any, settings: Settings) -> bool:
    """A small translator with one plain pass a batch. Each thread holds its own copy of the gradients."""
    config = model.config
    is_plain = config.decoder_layers and not (settings.compile or settings.adversarial_norm)
    is_repeatable = not config.attention_dropout  # Only `FastDropout` has a generator for each thread.
    return is_plain and is_repeatable and config.d_model <= WIDEST_SMALL_MODEL and suits_threads(model)


@contextmanager
def learning(loaded: LoadedModel, settings: Settings, accelerator: Accelerator) -> Iterator["Learner"]:
    """A learner with the fast kernels. Without their dropout, a step on several threads could not be repeated."""
    with fast_kernels(loaded.model), only_causal_masks(loaded.model):
        yield Learner(loaded, settings, accelerator)


class Learner:
    """The model with its optimiser."""

    def __init__(self, loaded: LoadedModel, settings: Settings, accelerator: Accelerator) -> None:
        self.settings, self.accelerator, self.config = settings, accelerator, loaded.config
        self.is_cuda = accelerator.device.type == "cuda"
        self.encoder = loaded.model.get_encoder()
        self.encoder.embed_tokens.requires_grad_(not settings.freezes_tokens)
        model = RDrop(loaded.model) if settings.r_drop else loaded.model
        self.model = accelerator.prepare(model.train())
        # Validation runs the model itself, and so compiles nothing.
        self.forward = self.model
        if settings.compile:
            self.forward = explaining_compiler_errors()(torch.compile(self.model, dynamic=True))
        self.optimizer = new_optimizer(loaded, settings)
        self.weights = [weight for weight in loaded.model.parameters() if weight.requires_grad]
        on_threads = accelerator.num_processes == 1 and _learns_on_threads(loaded.model, settings)
        self.workers = Workers(min(settings.batch_tokens, settings.pass_tokens) // LEAST_TOKENS if on_threads else 1)

    def step(self, done: int, data: Encoded, rows: np.ndarray) -> Tensor:
        """Learns from these rows, after `done` earlier steps, and returns their mean loss, still on its device."""
        settings, accelerator = self.settings, self.accelerator
        # The rows are dealt out to processes or threads, and to as many forward passes as a process's memory needs.
        processes, tokens = accelerator.num_processes, min(settings.batch_tokens, 2 * data.padded_size(rows))
        shares = processes * self.workers.count * math.ceil(tokens / processes / settings.pass_tokens)
        own_shares = range(accelerator.process_index, shares, processes)
        batches = [self._batch(data, rows[share::shares]) for share in own_shares]
        seeds = [int(np.random.SeedSequence([settings.seed, done, share]).generate_state(1)[0]) for share in own_shares]

        label_count = accelerator.reduce(sum((batch["labels"] != IGNORED).sum() for batch in batches), "sum")
        alpha = {"alpha": settings.r_drop_at(done + 1)} if settings.r_drop else {}
        batches = [batch | alpha | {"num_items_in_batch": label_count} for batch in batches]
        learn = self._learn_in_turn if self.workers.count == 1 else self._learn_side_by_side
        loss = sum(learn([*zip(batches, seeds, strict=True)]))

        for group in self.optimizer.param_groups:
            group["lr"] = settings.rate_at(done + 1) * group["pace"]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return accelerator.reduce(loss, "sum")

    def _batch(self, data: Encoded, rows: np.ndarray) -> Batch:
        """Its ids are checked here, because a GPU or a compiled graph would not say what is wrong."""
        batch, config = data.batch(rows), self.config
        check_ids(batch["input_ids"], config.vocab_size, "input_ids")
        if config.decoder_layers:
            check_ids(batch["labels"].clamp(min=0), config.target_vocab_size, "labels")
        if self.is_cuda or self.settings.compile:
            batch = in_few_shapes(batch, data.pad_id, token_limit(config))
        # On MPS, a copy that does not block may read the batch after it has been freed.
        return send_to_device(batch, self.accelerator.device, non_blocking=self.is_cuda)

    def _learn_in_turn(self, passes: list[tuple[Batch, int]]) -> Iterator[Tensor]:
        """Adds the gradients of each batch, with dropout from its seed, and yields its share of the step's loss."""
        for number, (batch, seed) in enumerate(passes, 1):
            torch.manual_seed(seed)
            # The processes exchange their gradients once, after the last pass.
            with nullcontext() if number == len(passes) else self.accelerator.no_sync(self.model):
                yield self._backward_adversarially(batch) if self.settings.adversarial_norm else self._backward(batch)

    def _learn_side_by_side(self, passes: list[tuple[Batch, int]]) -> Iterator[Tensor]:
        """The same on threads. The gradients are added in the batches' order, so the sum is always rounded alike."""

        def work(batch_and_seed: tuple[Batch, int]) -> tuple[Tensor, tuple[Tensor, ...]]:
            GENERATOR.set(torch.Generator().manual_seed(batch_and_seed[1]))
            loss = self._loss(batch_and_seed[0])
            return loss.detach(), torch.autograd.grad(loss, self.weights)

        for loss, gradients in self.workers.map(work, passes):
            for weight, gradient in zip(self.weights, gradients, strict=True):
                weight.grad = gradient.contiguous() if weight.grad is None else weight.grad.add_(gradient)
            yield loss

    def _loss(self, batch: Batch) -> Tensor:
        with torch.autocast(self.accelerator.device.type, torch.bfloat16, enabled=self.settings.precision == "bf16"):
            return self.forward(**batch, **loss_options(self.config)).loss

    def _backward(self, batch: Batch) -> Tensor:
        loss = self._loss(batch)
        self.accelerator.backward(loss * self.accelerator.num_processes)  # The exchange takes a mean, not the sum.
        return loss.detach()

    def _backward_adversarially(self, batch: Batch) -> Tensor:
        """Learns from the batch, then from its embeddings pushed the way that harms most (Miyato et al., 2017)."""
        encoder, ids = self.encoder, batch.pop("input_ids")
        if encoder.config.text_pairs:  # Embeddings alone do not show where the second text starts.
            batch["token_type_ids"] = segment_ids(ids, encoder.config)
        tokens = encoder.embed_tokens(ids)
        tokens.retain_grad()
        loss = self._backward(batch | {"inputs_embeds": tokens})
        direction = nn.functional.normalize(tokens.grad.flatten(1)).view_as(tokens)
        pushed = encoder.embed_tokens(ids) + direction * self.settings.adversarial_norm / encoder.embed_scale
        self._backward(batch | {"inputs_embeds": pushed})
        return loss


class RDrop(nn.Module):
    """R-Drop (Liang et al., 2021) reads each pair twice, under different dropout, and the readings should agree.

    For each target token the loss is (CE₁ + CE₂) / 2 + α · (KL(P₁ ‖ P₂) + KL(P₂ ‖ P₁)) / 4: half of their equation 4.
    This wraps the translator for a training step.
    """

    def __init__(self, translator: VanillaTransformerForConditionalGeneration) -> None:
        super().__init__()
        self.translator = translator

    def forward(self, alpha: float, loss_only: bool, right_padded: bool, **batch: Tensor) -> Seq2SeqLMOutput:
        if alpha:
            return Seq2SeqLMOutput(self._loss(alpha, **batch))
        return self.translator(**batch, loss_only=loss_only, right_padded=right_padded)

    def _loss(self, alpha: float, labels: Tensor, num_items_in_batch: Tensor, **source: Tensor) -> Tensor:
        translator = self.translator
        inputs = source | {"decoder_input_ids": translator.prepare_decoder_input_ids_from_labels(labels)}
        twice = {name: tensor.repeat_interleave(2, dim=0) for name, tensor in inputs.items()}
        states = translator.model(**twice, use_cache=False, check_ids=False).last_hidden_state
        states = states.unflatten(0, (-1, 2)).transpose(1, 2)  # (batch, length, 2, d_model)
        labels, smoothing = labels[..., None].expand(-1, -1, 2), translator.config.label_smoothing
        return chunked_cross_entropy(states, translator.lm_head, labels, smoothing, 2 * num_items_in_batch, alpha)
