"""The training loop: steps, and between them validation, averaging and checkpoints."""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

from ..data.batches import Encoded, TokenBatches
from ..errors import UserError, option
from ..evaluation.metrics import Scores, describe
from ..storage.loaded_model import LoadedModel
from ..storage.run_folder import RunFolder
from .checkpoints import Record, Snapshots, validation_score
from .pace import Forecast
from .progress import deferred_ctrl_c, log, printable_line, progress_bar, reporting
from .step import Learner, learning
from .task import Task, Validation

GPU_READ_STEPS = 20  # Reading a loss waits for the GPU, which then idles until the next step is queued.


class Run:
    """Every process has one. Only the first validates, prints and saves."""

    def __init__(self, task: Task, loaded: LoadedModel, record: Record, batches: TokenBatches) -> None:
        self.task, self.loaded, self.record, self.batches = task, loaded, record, batches
        self.validation, self.snapshots = Validation(task, loaded, record.settings), Snapshots(loaded.model)
        self.backward = task.backward_batches(loaded, record.settings)
        self.is_resumed = False

    def resume(self, checkpoint: Path) -> None:
        self.snapshots.read(checkpoint)
        self.is_resumed = True

    def fit(self, folder: RunFolder, accelerator: Accelerator) -> None:
        """Takes the steps that are left."""
        self.folder = folder
        with learning(self.loaded, self.record.settings, accelerator) as learner:
            self.snapshots.restore_moments(learner.optimizer)
            if accelerator.is_main_process and not self.is_resumed:
                self._begin()
            self._take_steps(learner)

    def _take_steps(self, learner: Learner) -> None:
        record, settings, accelerator = self.record, self.record.settings, learner.accelerator
        started = time.monotonic() - record.seconds
        bar = progress_bar(record.step, settings.last_step)
        forecast = Forecast(settings, self.task.validation_tokens(self.batches.data))
        reports = reporting(settings.report_to if accelerator.is_main_process else None, self.folder.path, record.step)

        losses = []
        read_steps = 1 if accelerator.device.type == "cpu" else GPU_READ_STEPS

        with bar, reports as report, deferred_ctrl_c() as ctrl_c:
            while record.step < settings.last_step:
                if self._must_cool_down():
                    settings = record.settings = learner.settings = settings.cooling_down(record.step)
                    bar.total = settings.last_step
                    log(f"The last {settings.patience} validations were no better. Cooling down to step {bar.total:,}.")
                losses.append(learner.step(record.step, *self._rows_at(record.step)))
                record.step += 1
                forecast.note_step(settings, record.step)
                is_last, is_interrupted = record.step == settings.last_step, ctrl_c.is_set()
                validates = is_last or record.step % settings.validation_steps == 0
                saves = is_last or is_interrupted or record.step % settings.save_steps == 0
                if validates or saves or len(losses) == read_steps:
                    self._note(losses, report)
                    bar.set_postfix_str(f"loss {statistics.fmean(record.recent_losses[-20:]):.3f}", refresh=False)
                bar.update()

                if accelerator.is_main_process:
                    if (validates or saves) and not self.validation.is_finite():
                        raise self._divergence()
                    if settings.is_averaged(record.step):
                        self.snapshots.add_to_average()
                    if validates:
                        report("validation", record.step, self._validate())
                    record.seconds = time.monotonic() - started
                    if saves:
                        self.save_checkpoint(learner.optimizer)
                if is_interrupted:
                    raise KeyboardInterrupt

    def save(self, folder: Path) -> None:
        self.loaded.save(folder)
        self.record.write(folder)
        self.task.corpus.seen.write(folder)

    def save_checkpoint(self, optimizer: torch.optim.Optimizer | None = None) -> None:
        with self.folder.new_checkpoint(self.record.step) as folder:
            self.save(folder)
            self.snapshots.write(folder, optimizer)

    def keep_best_weights(self) -> None:
        """Puts in the model whichever validates best: a checkpoint, the average of the last ones, or the start."""
        record, snapshots = self.record, self.snapshots
        best = max(self._candidates(), key=_rank)
        if snapshots.averaged > 1:
            snapshots.put_in_model(snapshots.average)
            if _rank(self.validation.quick_scores()) > _rank(best):
                record.kept = f"the average of the last {snapshots.averaged} checkpoints"
                return
        snapshots.put_in_model(snapshots.best)
        record.kept = f"the weights of step {best['step']:,}" if best["step"] else "the starting weights"
        if not best["step"]:
            log("No step of this run validated better than its start.")

    def _rows_at(self, step: int) -> tuple[Encoded, np.ndarray]:
        """The two directions take turns for the first steps. Then the forward one goes on alone."""
        two_way_steps = self.record.settings.two_way_steps
        if self.backward and step < two_way_steps and step % 2:
            return self.backward.at(step // 2)
        return self.batches.at(step - min(step, two_way_steps) // 2)

    def _must_cool_down(self) -> bool:
        record, settings = self.record, self.record.settings
        may = settings.patience and settings.cooldown_step is None and record.step % settings.validation_steps == 0
        return bool(may and broadcast_object_list([record.is_out_of_patience])[0])

    def _begin(self) -> None:
        if self.record.init_from is not None:  # Fine-tuning must beat its start, or the start is kept.
            self.record.start_scores = {"step": 0, **self.validation.quick_scores()}
            self.snapshots.best = self.snapshots.current()
            log(f"Before training: {describe(self.record.start_scores)}")
        self.folder.remove_checkpoints()
        self.save_checkpoint()  # From here on, the run's choices are on disk.

    def _candidates(self) -> list[Scores]:
        return [*filter(None, [self.record.start_scores]), *self.record.history]

    def _note(self, losses: list[torch.Tensor], report: Callable[[str, int, Scores], None]) -> None:
        """Takes the latest steps' losses out of the list."""
        for step, loss in enumerate(map(float, losses), self.record.step + 1 - len(losses)):
            if not math.isfinite(loss):
                raise self._divergence()
            self.record.recent_losses.append(loss)
            report("train", step, {"loss": loss, "learning_rate": self.record.settings.rate_at(step)})
        losses.clear()

    def _validate(self) -> Scores:
        record, scores = self.record, self.validation.quick_scores()
        if all(_rank(scores) > _rank(earlier) for earlier in self._candidates()):
            self.snapshots.best = self.snapshots.current()
        training_loss, record.recent_losses = statistics.fmean(record.recent_losses), []
        record.history.append({"step": record.step, "training_loss": training_loss, **scores})
        epoch = record.step / record.settings.steps_per_epoch
        lines = [
            f"Epoch {epoch:.1f}: loss {training_loss:.3f}; validation loss {scores['loss']:.3f}, {describe(scores)}"
        ]
        for pair in self.task.samples(self.loaded):
            lines.append("  " + " → ".join(printable_line(text) for text in pair))
        log(*lines)
        return scores

    def _divergence(self) -> UserError:
        rate, kept = self.record.settings.learning_rate, (self.folder.checkpoints() or [self.folder.path])[-1]
        return UserError(
            f"The loss turned NaN at step {self.record.step:,}, so training stopped. The last good checkpoint is "
            f"{kept}. Start again with {option('overwrite', True)} and a {option('learning_rate')} below {rate:g}."
        )


def _rank(scores: Scores) -> tuple[float, float]:
    return validation_score(scores), -scores["loss"]
