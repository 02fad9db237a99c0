"""A few steps of our loop and of the stock Trainers, on given batches."""

import dataclasses
import tempfile
from typing import Any

import numpy as np
import torch
from transformers import PrinterCallback, Seq2SeqTrainer, Seq2SeqTrainingArguments, Trainer, TrainerCallback

from hf_vanilla_transformer import Examples
from hf_vanilla_transformer.training.start import LABEL_SMOOTHING
from hf_vanilla_transformer.training.step import learning, own_accelerator
from hf_vanilla_transformer.training.train import new_run

from .measuring import now

Batch = dict[str, torch.Tensor]


class Stopwatch(TrainerCallback):
    """Leaves out the time that a trainer takes to start."""

    def on_step_begin(self, args: Any, state: Any, *rest: Any, **kwargs: Any) -> None:
        if state.global_step == 0:
            self.start = now()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.seconds = now() - self.start

    def time(self, trainer: Trainer) -> float:
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(self)
        trainer.train()
        return self.seconds


class Run:
    """What `train` would set up for a corpus, with `steps` batches that are spread evenly over the lengths."""

    def __init__(self, task: str, examples: list[Examples], device: torch.device, steps: int, **options: Any) -> None:
        with own_accelerator(device) as accelerator:
            run = new_run(task, examples, options, accelerator)
        self.loaded, self.corpus, self.device, batches = run.loaded, run.task.corpus, device, run.batches
        self.settings, self.data = run.record.settings, batches.data
        by_length = sorted(batches.epoch(0), key=lambda step: -len(step[1]))
        self.steps = [by_length[int((n + 0.5) * len(by_length) / steps)] for n in range(steps)]
        self.mean_rows = round(len(self.data.rows) / len(batches))

    def sorted_batches(self) -> list[Batch]:
        """Without noise, so that the tokens that it adds are not counted as work done."""
        return [self.data.batch(rows) for _, rows in self.steps]

    def random_batches(self) -> list[Batch]:
        rows = np.random.default_rng(0).permutation(self.data.rows)[: len(self.steps) * self.mean_rows]
        return [self.data.batch(some) for some in rows.reshape(len(self.steps), -1)]

    def ours(self, precision: str, compiles: bool = False) -> float:
        settings = dataclasses.replace(self.settings, max_steps=len(self.steps), precision=precision, compile=compiles)
        with own_accelerator(self.device) as accelerator, learning(self.loaded, settings, accelerator) as learner:
            start = now()
            for done, (data, rows) in enumerate(self.steps):
                learner.step(done, data, rows)
            return now() - start


def stock(model: Any, batches: list[Batch], precision: str, device: torch.device) -> float:
    """The batches are ready made, so the peer pays nothing for collating. Like ours, it does not clip."""
    is_translator = model.config.is_encoder_decoder
    if is_translator:
        shift = model.prepare_decoder_input_ids_from_labels
        batches = [batch | {"decoder_input_ids": shift(batch["labels"])} for batch in batches]
    arguments = Seq2SeqTrainingArguments(
        tempfile.gettempdir(),
        max_steps=len(batches),
        bf16=precision == "bf16",
        use_cpu=device.type == "cpu",
        label_smoothing_factor=LABEL_SMOOTHING,
        max_grad_norm=0,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = (Seq2SeqTrainer if is_translator else Trainer)(model, arguments)
    trainer.get_train_dataloader = lambda: batches
    return Stopwatch().time(trainer)


def real_tokens(batches: list[Batch]) -> tuple[int, int]:
    """Of the sources and of the targets, without padding."""
    targets = sum(int((batch["labels"] != -100).sum()) for batch in batches if batch["labels"].dim() == 2)
    return sum(int(batch["attention_mask"].sum()) for batch in batches), targets
