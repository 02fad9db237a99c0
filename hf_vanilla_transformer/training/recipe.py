"""Chooses the settings that the user left open: the paper's (§5), or the same scaled to the corpus and the machine."""

import copy
import math
from bisect import bisect
from dataclasses import replace
from typing import Any

import torch

from ..data.augment import SMALL_CORPUS
from ..data.batches import Encoded
from ..errors import UserError, option
from ..fast.kernels import cpu_capabilities
from ..fields import token_limit
from ..model.configuration import PRESETS, VanillaTransformerConfig
from ..paper.schedule import learning_rate
from .pace import expected_seconds
from .settings import Given, Settings
from .task import Task

PAPER_VOCAB_SIZE, PAPER_BATCH_TOKENS, PAPER_WARMUP_STEPS = 37_000, 25_000, 4_000
# Steps, how many checkpoints are averaged, and the steps between them: ten minutes on the paper's machine.
PAPER_RUNS = {"base": (100_000, 5, 1_500), "big": (300_000, 20, 600)}
UNREGULARISED = {"piece_sharing": False, "adversarial_norm": 0.0}
PAPER = {"preset": "base", "robust": False, **UNREGULARISED}
# A translator of prose is held back more, the more often it will see each pair. A row holds from that many epochs on.
NOISE = {"subword_dropout": 0.05, "token_dropout": 0.05}
REGULARISERS = {0: {}, 15: NOISE, 30: NOISE | {"dropout": 0.15}}
THOROUGH = NOISE | {"dropout": 0.2, "r_drop": 3.0}  # In a default run, more steps are worth as much as R-Drop.
TWO_WAY_EPOCHS, TWO_WAY_SHARE = 30, 0.5
THOROUGH_STEPS = 12_000
SMALL_CORPUS_STEPS = 5500  # Its batches are small and quick, and a quarter of them go backwards.
# By the optimiser and piece sharing: the peak learning rate, and the least batch that gets all of it.
RATES = {
    ("adam", False): (3e-3, 2048),
    ("adam", True): (2e-3, 4096),
    ("muon", False): (5e-3, 2048),
    ("muon", True): (3e-3, 1024),
}
PRETRAINED_STEPS, PRETRAINED_BATCH_TOKENS, HEAD_RATE = 1000, 512, 0.003


class Recipe:
    """The data is known in stages: as text, as tokens, then as batches. Each stage fills in more of `settings`."""

    def __init__(
        self, task: Task, given: Given, device: torch.device, start: VanillaTransformerConfig | None = None
    ) -> None:
        """start: the config of the model to fine-tune, if any."""
        self.task, self.given, self.on_gpu = task, given, device.type == "cuda"
        self.settings = Settings(**given)
        self.dropout: float | None = given.get("dropout")  # None leaves it to the preset, or to the starting model.
        self.passes = 0.0  # About how often a translator will see each pair.
        self.is_paper, self.is_thorough = self.settings.recipe == "paper", self.settings.recipe == "thorough"
        self.fine_tunes, self.is_pretrained = start is not None, bool(start and start.pretrained_from)
        # Noise would only harm a task with one right answer, such as spelling out numbers.
        self.is_prose = task.is_reversible and not self.is_paper
        self.is_small = self.is_prose and not self.fine_tunes and len(task.corpus.training.rows) < SMALL_CORPUS

        self._choose(cleaning=True, precision=fastest_precision(device), pass_tokens=8192 if self.on_gpu else 2048)
        self._choose(**task.defaults(self.on_gpu) | (PAPER if self.is_paper else {}))
        if self.is_small:
            self._choose(piece_sharing=True)
        if self.is_pretrained:
            self._choose(head_learning_rate=HEAD_RATE, **UNREGULARISED)
            # Freeze pretrained embeddings to save time, unless an option needs their gradients.
            self._choose(freezes_tokens=not any(map(given.get, ("add_token", *UNREGULARISED))))
        if self.fine_tunes:
            self._choose(preset=None)
        else:
            self._check_preset()
            self._choose(vocab_size=PAPER_VOCAB_SIZE if self.is_paper else self._vocab_size())

    def fit_to_model(self, config: VanillaTransformerConfig) -> None:
        limit = token_limit(config)
        self._choose(dropout=config.dropout, label_smoothing=config.label_smoothing)
        self._choose(max_length=min(self.settings.max_length, limit))
        if (length := self.settings.max_length) > limit:
            raise UserError(f"{option('max_length')} is {length}, but the model takes {limit} tokens.")

    def fit_to_tokens(self, encoded: Encoded, d_model: int) -> None:
        tokens = int(encoded.lengths.sum())
        if self.is_paper:
            size = PAPER_BATCH_TOKENS
        elif self.is_pretrained:  # At least 16 texts.
            size = max(PRETRAINED_BATCH_TOKENS, 16 * (tokens // len(encoded.rows)))
        else:  # About 200 steps an epoch, so that a small corpus still gets many updates.
            size = max(self.task.least_batch_tokens, 2 ** round(math.log2(tokens / 200)))
            if self.is_small and tokens > 40_000:  # In smaller batches, Muon's own work would take most of the time.
                size = max(size, 1024)
            size = min(size, PAPER_BATCH_TOKENS if self.on_gpu else 4096)
        self._choose(batch_tokens=size)
        # Muon's own work grows with the width and not with the batch. Weights that Adam trained do best with Adam.
        is_cheap = self.on_gpu or self.settings.batch_tokens >= 4 * d_model
        if self.is_thorough or (self.task.kind.has_decoder and is_cheap and not self.is_paper and not self.fine_tunes):
            self._choose(optimizer="muon")
            self._choose(weight_decay=0.1 if self.is_thorough or self.settings.optimizer == "muon" else 0.0)

    def fit_to_time(self, encoded: Encoded, seconds: float, pace: float) -> None:
        """The most steps that are expected to take no longer. pace: the seconds of a plain step."""

        def seconds_for(steps: int) -> float:
            trial = copy.copy(self)
            trial.given = self.given | {"max_steps": steps}
            trial.regularise(encoded)
            trial.fit_to_batches(self._steps_per_epoch(encoded), 1)
            return expected_seconds(trial.settings, 0, pace, self.task.validation_tokens(encoded))

        steps = bisect(range(1, math.ceil(max(0, seconds) / pace) + 1), seconds, key=seconds_for)
        self.given = self.given | {"max_steps": max(1, steps)}

    def regularise(self, encoded: Encoded) -> None:
        if not (self.is_prose or self.is_thorough):
            return
        per_epoch = self._steps_per_epoch(encoded)
        self.passes = self._steps(per_epoch) / per_epoch
        rows = {0: THOROUGH} if self.is_thorough else REGULARISERS
        chosen = rows[max(least for least in rows if least <= self.passes)]
        self._choose(**chosen)
        self.dropout = self.settings.dropout if "dropout" in chosen else self.dropout

    def fit_to_batches(self, steps_per_epoch: int, d_model: int) -> None:
        _, paper_averaged, paper_interval = self._paper_run
        steps = self._steps(steps_per_epoch)
        steps_per_epoch *= 2 if self.settings.both_directions else 1
        # After whole epochs where that gives from 5 to 30 validations, with 100 to 2,000 steps between them.
        epochs_between = math.ceil(max(steps / 30, 100) / steps_per_epoch)
        validation_steps = min(epochs_between * steps_per_epoch, 2000, max(10, math.ceil(steps / 5)))
        self._choose(
            max_steps=steps,
            two_way_steps=self._two_way_steps(steps),
            steps_per_epoch=steps_per_epoch,
            epochs=steps / steps_per_epoch,
            warmup_steps=self._warmup_steps(steps),
            averaged_checkpoints=paper_averaged if self.is_paper else 5,
            averaging_steps=max(1, min(steps // 50, paper_interval)),
            validation_steps=validation_steps,
            save_steps=validation_steps,
        )
        self._choose(learning_rate=self._peak_rate(d_model))

    def _choose(self, **defaults: Any) -> None:
        """What the user gave always wins."""
        self.settings = replace(self.settings, **defaults | self.given)

    def _check_preset(self) -> None:
        if (name := self.settings.preset) not in PRESETS:
            raise UserError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
        if self.task.kind.has_decoder and not PRESETS[name]["decoder_layers"]:
            raise UserError(f"The preset {name} is a classifier, with no decoder. Use tiny, small, base or big.")

    def _vocab_size(self) -> int:
        """A vocabulary grows with about the square root of its text (Heaps' law)."""
        least = 16_000 if self.settings.piece_sharing else 1000  # Rare tokens help if they learn from their pieces.
        return min(32_000, max(least, 1000 * round(3 * math.sqrt(self.task.corpus.text_bytes) / 1000)))

    @property
    def _paper_run(self) -> tuple[int, int, int]:
        return PAPER_RUNS.get(str(self.settings.preset), PAPER_RUNS["base"])

    def _steps_per_epoch(self, encoded: Encoded) -> int:
        """Before any noise has changed the lengths."""
        return math.ceil(encoded.lengths.sum() / self.settings.batch_tokens)

    def _steps(self, steps_per_epoch: int) -> int:
        if self.is_paper and "epochs" not in self.given:
            return self.given.get("max_steps", self._paper_run[0])
        epochs = self.given.get("epochs", self._epochs(steps_per_epoch))
        return self.given.get("max_steps", epochs * steps_per_epoch * (2 if self.settings.both_directions else 1))

    def _two_way_steps(self, steps: int) -> int:
        if self.settings.both_directions:
            return steps
        helps = self.is_small and self.passes >= TWO_WAY_EPOCHS  # With more pairs, the steps are better spent forwards.
        return round(TWO_WAY_SHARE * steps) if helps else 0

    def _epochs(self, steps_per_epoch: int) -> int:
        if self.is_pretrained:
            return min(20, max(2, round(PRETRAINED_STEPS / steps_per_epoch)))
        if self.is_thorough:
            return min(100, max(8, round(THOROUGH_STEPS / steps_per_epoch)))
        steps = SMALL_CORPUS_STEPS if self.is_small else self.task.usual_steps(steps_per_epoch)
        return min(100, max(4, round(steps / steps_per_epoch)))

    def _warmup_steps(self, steps: int) -> int:
        if self.is_paper:
            return PAPER_WARMUP_STEPS
        least = 0 if self.fine_tunes else min(self.task.least_warmup_steps, steps // 2)
        return min(PAPER_WARMUP_STEPS, max(least, steps // (20 if self.settings.optimizer == "muon" else 6)))

    def _peak_rate(self, d_model: int) -> float:
        if self.is_paper:
            warmup = max(1, self.settings.warmup_steps)
            return learning_rate(warmup, d_model, warmup)
        if self.is_pretrained:  # 0.0001 for MiniLM, and 0.000035 for BERT's base size.
            return float(f"{1e-4 * min(2, 384 / d_model) ** 1.5:.2g}")
        # These suit a 128-wide model. Wider models, smaller batches and trained weights all need less.
        rate, full_batch = RATES[self.settings.optimizer, self.settings.piece_sharing]
        rate *= min(1.0, 128 / d_model) * min(1.0, math.sqrt(self.settings.batch_tokens / full_batch))
        return float(f"{rate / 3 if self.fine_tunes else rate:.2g}")


def fastest_precision(device: torch.device) -> str:
    """bf16 where the hardware multiplies in it. Elsewhere it is emulated, and slower than fp32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    cpu = cpu_capabilities()
    return "bf16" if device.type == "cpu" and (cpu.get("avx512_bf16") or cpu.get("amx_bf16")) else "fp32"
