"""How long a run takes on this machine: to tell the user, and to fit the run to a number of minutes."""

import copy
import statistics
import time
from dataclasses import replace
from itertools import count, pairwise

from accelerate import Accelerator
from accelerate.utils import broadcast_object_list

from ..data.batches import Encoded, TokenBatches
from ..storage.loaded_model import LoadedModel
from .progress import log
from .settings import Settings
from .step import learning

TIMED_SECONDS, LEAST_STEPS, MOST_STEPS = 5, 4, 60
LAST_VALIDATIONS = 8  # The last steps of a run take about as long as this many.


def expected_seconds(settings: Settings, done: int, pace: float, validation_tokens: int) -> float:
    """Of the rest of a run. pace: the seconds of a plain step. A token costs about as much to validate as to learn."""
    validations = (settings.last_step - done) // settings.validation_steps + LAST_VALIDATIONS
    return pace * (settings.work(done, settings.last_step) + validations * validation_tokens / settings.batch_tokens)


class StepTimer:
    """Times steps until they have taken so many seconds, or there are so many."""

    def __init__(self, seconds: float, most_steps: float) -> None:
        self.seconds, self.most_steps, self.ends = seconds, most_steps, [time.monotonic()]

    def pace_after_step(self) -> float | None:
        """None while it is too soon to tell. The first steps are slow, as PyTorch prepares its kernels."""
        self.ends.append(time.monotonic())
        ends, steps = self.ends, len(self.ends) - 1
        if steps < self.most_steps and (steps < LEAST_STEPS or ends[-1] - ends[1] <= self.seconds):
            return None
        return statistics.median(later - earlier for earlier, later in pairwise(ends[steps // 2 :]))


def measure_pace(loaded: LoadedModel, encoded: Encoded, settings: Settings, accelerator: Accelerator) -> float:
    """Times a few steps of a copy of the model. Every process gets the first one's figure."""
    trial = replace(loaded, model=copy.deepcopy(loaded.model))
    batches = TokenBatches(encoded, settings.batch_tokens, settings.seed)
    with learning(trial, replace(settings, r_drop=0.0, learning_rate=1e-6, max_steps=1), accelerator) as learner:
        timer = StepTimer(min(TIMED_SECONDS, 3 * (settings.minutes or 0)), MOST_STEPS)
        for step in count():
            float(learner.step(0, *batches.at(step)))  # Reading the loss waits for a GPU.
            if pace := broadcast_object_list([timer.pace_after_step()])[0]:
                break
    return pace


class Forecast:
    """Says once, after the first steps, how long the rest will take."""

    def __init__(self, settings: Settings, validation_tokens: int) -> None:
        self.validation_tokens = validation_tokens
        self.timer: StepTimer | None = StepTimer(TIMED_SECONDS, min(MOST_STEPS, settings.last_step / 4))

    def note_step(self, settings: Settings, done: int) -> None:
        if self.timer and (seconds := self.timer.pace_after_step()) is not None:
            pace, self.timer = seconds / settings.work(done - 1, done), None
            log(f"This will take {_about(expected_seconds(settings, done, pace, self.validation_tokens))}.")


def _about(seconds: float) -> str:
    if seconds < 90:
        return "less than a minute" if seconds < 45 else "about a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.1f} hours"
