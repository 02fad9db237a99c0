"""From the last step of a run to the model that is saved."""

import logging

from ..tasks.metrics import describe
from ..tasks.predictions import label_names
from .baselines import advice_on_losing, baselines, describe_baselines
from .calibration import balance, calibrate
from .card import write_training_card
from .corpus import Corpus
from .loop import Run
from .plots import draw_plots
from .progress import log
from .prose import protect_names, robustness_of
from .robustness import WAYS, describe_way

logger = logging.getLogger(__name__)


def finish(run: Run, corpus: Corpus) -> None:
    loaded, record, folder = run.loaded, run.record, run.folder
    run.keep_best_weights()
    notes = _finish_translator(run, corpus) if corpus.task.has_decoder else _finish_classifier(run, corpus)
    with folder.new_model() as staged:
        loaded.save(staged)
        record.write(staged)
        draw_plots(record, staged)
        write_training_card(loaded, record, staged, folder.path)
    log(f"Kept {record.kept}. On the validation data: {describe(record.scores or {})}.", *notes)
    if advice := advice_on_losing(record, loaded.model.config):
        logger.warning("%s", advice)
    log(f"Saved to {folder.path}.")


def _finish_translator(run: Run, corpus: Corpus) -> list[str]:
    loaded, record = run.loaded, run.record
    protect_names(loaded, corpus, fine_tunes=record.init_from is not None)
    if record.settings.recipe == "thorough":
        run.validation.choose_length_penalty()
    record.scores, record.robustness = run.validation.full_scores(), robustness_of(loaded, corpus)
    return [f"  {WAYS[way]}: {describe_way(figures)}" for way, figures in (record.robustness or {}).items()]


def _finish_classifier(run: Run, corpus: Corpus) -> list[str]:
    loaded, record, config = run.loaded, run.record, run.loaded.model.config
    if record.settings.balance:
        balance(loaded.model, corpus.training)
    if record.settings.calibrates:
        record.temperature = calibrate(loaded, corpus.validation)
    record.scores = run.validation.full_scores()
    if "threshold" in record.scores:
        config.threshold = record.scores["threshold"]
    log("Fitting the baselines.")
    record.baselines = baselines(corpus.training, corpus.validation, label_names(config))
    return [describe_baselines(record)]
