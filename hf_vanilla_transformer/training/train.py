"""`train`: from a user's files to a finished model folder."""

import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object

from ..data.columns import Columns
from ..data.examples import Data, Examples, read_examples
from ..data.splits import label_sets
from ..errors import UserError, option
from ..evaluation.metrics import bleu_metric, describe
from ..fields import has_both_directions, is_fitted, label_names
from ..model.configuration import VanillaTransformerConfig
from ..storage.checking import public_name
from ..storage.hub import push, require_repo_name
from ..storage.load import AnyModel, load
from ..storage.loaded_model import LoadedModel, TaskName
from ..storage.model_folder import choose_device, saved_config
from ..storage.run_folder import RunFolder
from ..storage.seen_rows import SeenRows
from ..text.tokenizer import added_tags
from .card import write_training_card
from .checkpoints import Record, describe_data
from .classes import log_changes, require_classes
from .classification import Classification
from .corpus import Corpus
from .direction import describe_directions, for_both_directions
from .encoders import frozen, pretrained_encoder, thawed
from .head import HeadFitting
from .loop import Run
from .pace import measure_pace
from .progress import log, require_reporter
from .recipe import Recipe
from .settings import (
    OPTIONS,
    Given,
    Settings,
    checked_options,
    deciding,
    describes_gradient_training,
    describes_new_model,
)
from .start import checked_overrides, describe_overrides, load_for_fine_tuning, starting_model, with_chosen_dropout
from .step import own_accelerator
from .task import Task
from .translation import Translation
from .verdict import advice_on_losing, describe_baselines, verdict

logger = logging.getLogger(__name__)

TASKS: dict[str, type[Task]] = {"translation": Translation, "classification": Classification}


def train(
    task: TaskName,
    data: Data,
    out: str | os.PathLike,
    *,
    valid: Data | None = None,
    columns: Columns | None = None,
    resume: bool = False,
    overwrite: bool = False,
    init_from: AnyModel | None = None,
    from_scratch: bool = False,
    languages: Sequence[str] | None = None,
    push_to_hub: str | None = None,
    private: bool = False,
    device: str | None = None,
    **options: Any,
) -> Record:
    """Trains a "translation" or "classification" model into the folder `out`, and returns the record of the run.

    `data` and `valid` are what `read_examples` takes. `options` are those of `Settings`, such as `preset` and `epochs`.

    A classifier starts from a pretrained encoder, unless `from_scratch` or an option such as `preset` asks for a new
    model. The encoder stays frozen, unless an option such as `epochs` asks for gradient training.
    """
    # Mistakes are refused before any work.
    if task not in TASKS:
        raise UserError(f'The task is "translation" or "classification", not {task!r}.')
    if private and push_to_hub is None:
        raise UserError(f"{option('private')} describes an upload. Name the repository with {option('push_to_hub')}.")
    if from_scratch and init_from is not None:
        raise UserError(f"{option('from_scratch', True)} and {option('init_from')} name two starts. Give one of them.")
    if push_to_hub is not None:
        require_repo_name(push_to_hub)
    given, kind, folder = checked_options(task, options), TASKS[task].kind, RunFolder(out)
    bleu_metric(given.get("tokenize"))
    checked_overrides(kind, given.get("config"))
    require_reporter(given.get("report_to"))
    start_name = None if init_from is None else public_name(init_from)
    columns = columns or Columns()
    if languages is not None:
        columns = replace(columns, languages=languages)

    with (
        own_accelerator(choose_device(device)) as accelerator,
        folder.locked() if accelerator.is_main_process else nullcontext(),
        torch.random.fork_rng(devices=[]),  # The caller's random numbers go on as if nothing had been drawn.
    ):
        checkpoint = folder.earlier_run(resume=resume, overwrite=overwrite)
        record = Record.read(checkpoint) if checkpoint else None
        _require_agreement(record and asdict(record), f"the same checkpoint. Copy {option('out')} to every machine")
        if record:
            record.require_same(task, given, start_name, from_scratch)
        start = None if record or init_from is None else load_for_fine_tuning(init_from, kind, given)
        last_round = _last_round(start, checkpoint or folder.path) if task == "classification" else None
        if last_round:
            columns = replace(columns, remembered=last_round.column_names or {})
        if record and record.first_format <= 3:
            columns = replace(columns, old_rules=True)
        examples = [read_examples(task, each, columns) for each in ([data] if valid is None else [data, valid])]
        _require_agreement([each.digest for each in examples], "the same data. Copy it to every machine")

        if record and checkpoint:
            record.require_same_data(examples)
            if record.scores:
                log(f"The run in {folder.path} has already finished.")
            else:
                log(f"Resuming from step {record.step:,}.")
                _fit(resumed_run(checkpoint, record, examples, columns, given), folder, accelerator)
        else:
            if resume:
                log(f"{folder.path} has no checkpoint yet, so training starts from the beginning.")
            if last_round:
                log_changes(last_round, examples[0])
            is_frozen = not (describes_gradient_training(given) or examples[0].has_pairs)
            if task == "classification" and not (start or from_scratch or describes_new_model(given)):
                require_classes(examples[0])  # Before any download.
                with accelerator.local_main_process_first():
                    start = pretrained_encoder(examples[0], is_frozen)
                start_name = start.config.pretrained_from if start else None
                _require_agreement(start_name, f"the same encoder. Name one with {option('init_from')}")
            if start and is_frozen and (is_fitted(start.config) or not start.has_head):
                record = Record(task, Settings(**given), describe_data(examples), start_name, [], options=given)
                start = frozen(start)  # The unrounded weights can go.
                if accelerator.is_main_process:
                    start.model.to(accelerator.device)
                    _fit_head(start, examples, record, last_round, folder)
            else:
                if start and (is_fitted(start.config) or start.config.int8_tokens):
                    log(f"Fine-tuning starts from the encoder of {start_name}, with a new head.")
                    start = thawed(start)
                run = new_run(task, examples, given, accelerator, columns, start, start_name)
                record = run.record
                _fit(run, folder, accelerator)
        is_main_process = accelerator.is_main_process
    if push_to_hub is not None and is_main_process:
        push(folder.path, push_to_hub, private=private)
    return record


def _last_round(start: LoadedModel | None, folder: Path) -> VanillaTransformerConfig | None:
    """The config of the classifier that this run starts from, goes on with or replaces."""
    if start and start.has_head and start.task == "classification":
        return start.config
    with suppress(UserError, ValueError, TypeError):  # The folder may hold no model, or a damaged one.
        if (folder / "config.json").is_file() and (saved := saved_config(folder)).get("problem_type"):
            return VanillaTransformerConfig.from_dict(saved)
    return None


def _fit_head(
    encoder: LoadedModel,
    examples: Sequence[Examples],
    record: Record,
    last_round: VanillaTransformerConfig | None,
    folder: RunFolder,
) -> None:
    old_names = label_names(last_round) if last_round else []
    fitting = HeadFitting(encoder, _spelt_alike(examples, old_names), record)
    log(*record.summary)
    seed = " Nothing in it is random, so every seed gives this model." if "seed" in (record.options or ()) else ""
    log(f"Model: a head on the frozen encoder {encoder.config.pretrained_from or record.init_from}.{seed}")
    loaded, seen = fitting.fit()
    with folder.new_model() as staged:
        loaded.save(staged)
        record.write(staged)
        seen.write(staged)
        write_training_card(loaded, record, staged, folder.path.resolve().name)
    log(f"Cross-validated: {describe(record.fold_scores or {})}.")
    if record.scores is not record.fold_scores:
        log(f"On the validation data: {describe(record.scores or {})}.")
    _conclude(loaded, record, folder)


def _conclude(loaded: LoadedModel, record: Record, folder: RunFolder) -> None:
    for line in describe_baselines(record):
        log(line)
    if advice := advice_on_losing(record, bool(loaded.config.pretrained_from)):
        logger.warning(advice)
    log(f"Saved to {folder.path}.", *verdict(record))


def _spelt_alike(examples: Sequence[Examples], known_labels: Sequence[str]) -> list[Examples]:
    train = examples[0].respelt(known_labels)
    require_classes(train)
    return [train, *(each.respelt(label for row in label_sets(train) for label in row) for each in examples[1:])]


def new_run(
    name: str,
    examples: Sequence[Examples],
    given: Given,
    accelerator: Accelerator,
    columns: Columns | None = None,
    start: LoadedModel | None = None,
    init_from: str | None = None,
) -> Run:
    """examples: those for training, and any for validation."""
    started = time.monotonic()
    seen = SeenRows.read(start.model.name_or_path, examples[0]) if start else None
    corpus = _corpus(name, examples, columns, start, given, seen)
    task = TASKS[name](corpus)
    recipe = Recipe(task, given, accelerator.device, start.config if start else None)
    loaded = starting_model(recipe, start)
    recipe.fit_to_model(loaded.config)
    encoded = task.encode(loaded, corpus.training, recipe.settings)
    recipe.fit_to_tokens(encoded, loaded.config.d_model)
    if minutes := recipe.settings.minutes:
        pace = measure_pace(loaded, encoded, recipe.settings, accelerator)
        recipe.fit_to_time(encoded, broadcast_object_list([60 * minutes - (time.monotonic() - started)])[0], pace)
    recipe.regularise(encoded)
    loaded = with_chosen_dropout(loaded, recipe)
    summary = corpus.summary(encoded, recipe.settings.max_length) + task.prepare(loaded, encoded, recipe.settings)
    if start and start.has_head and seen is None:
        summary.append(f"{init_from} does not record its training rows. Any that are among these flatter the scores.")
    batches = task.batches(loaded, encoded, recipe.settings)
    recipe.fit_to_batches(len(batches), loaded.config.d_model)
    record = Record(name, recipe.settings, describe_data(examples), init_from, summary, options=deciding(given))
    return Run(task, loaded, record, batches)


def resumed_run(checkpoint: Path, record: Record, examples: Sequence[Examples], columns: Columns, given: Given) -> Run:
    free: Given = {"compile": False, "report_to": None}
    free |= {name: value for name, value in given.items() if not OPTIONS[name].decides_weights}
    record.settings = settings = replace(record.settings, **free)
    loaded = load(checkpoint, device="cpu")
    record.settings = replace(settings, label_smoothing=loaded.config.label_smoothing)  # Format 3 did not record it.
    corpus = _corpus(record.task, examples, columns, loaded, {})
    if corpus.languages:  # They make no difference to the weights.
        loaded.config.languages = list(corpus.languages)
    if record.first_format <= 3:
        corpus.split_as_format_3(settings.seed)
    else:
        corpus.split_by(SeenRows.read(checkpoint, examples[0]) or corpus.seen)
    task = TASKS[record.task](corpus)
    run = Run(task, loaded, record, task.batches(loaded, task.encode(loaded, corpus.training, settings), settings))
    run.resume(checkpoint)
    return run


def _corpus(
    task: str,
    examples: Sequence[Examples],
    columns: Columns | None,
    model: LoadedModel | None,
    given: Given,
    seen: SeenRows | None = None,
) -> Corpus:
    if task == "classification" and not (columns and columns.old_rules):
        examples = _spelt_alike(examples, label_names(model.config) if model and model.has_head else ())
    languages, back_tag = columns.languages if columns else None, None
    if task == "translation" and given.get("both_directions", model and has_both_directions(model.config)):
        examples, languages, back_tag = for_both_directions(examples, languages, model)
    train, valid = examples[0], examples[1] if len(examples) > 1 else None
    tags = [*(added_tags(model.tokenizer) if model else ()), *given.get("add_token", ())]
    return Corpus(train, valid, seen, languages, tags, back_tag)


def _fit(run: Run, folder: RunFolder, accelerator: Accelerator) -> None:
    record = run.record
    log(*record.summary, *_choices(run.loaded, record, accelerator))
    try:
        run.fit(folder, accelerator)
        if not accelerator.is_main_process:
            return
        run.keep_best_weights()
        run.task.finish(run.validation, record)
        with folder.new_model() as staged:
            # Label smoothing belongs to this run. Left in the config, it would stay on under the user's own Trainer.
            run.loaded.config.label_smoothing = 0.0
            run.save(staged)
            write_training_card(run.loaded, record, staged, folder.path.resolve().name)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"To go on, run it again with {option('resume', True)}.") from None
    log(f"Kept {record.kept}. On the validation data: {describe(record.scores or {})}.")
    _conclude(run.loaded, record, folder)


def _choices(loaded: LoadedModel, record: Record, accelerator: Accelerator) -> list[str]:
    settings, config = record.settings, loaded.config
    origin = f"preset {settings.preset}" if settings.preset else f"from {record.init_from}"
    origin += f" with {describe_overrides(settings.config)}" if settings.config else ""
    processes = f" × {accelerator.num_processes} processes" if accelerator.num_processes > 1 else ""
    lines = [
        f"Model: {origin}, {loaded.model.num_parameters():,} parameters, {config.vocab_size:,} tokens, "
        f"dropout {settings.dropout:g}.",
        f"Recipe: {settings.recipe}, {settings.max_steps:,} steps ({settings.epochs:.3g} epochs) of "
        f"{settings.batch_tokens:,} tokens, peak learning rate {settings.learning_rate:.3g} after "
        f"{settings.warmup_steps:,} warm-up steps, label smoothing {config.label_smoothing:g}, seed {settings.seed}.",
        *describe_directions(settings),
        f"Device: {accelerator.device.type}{processes}, {settings.precision}.",
    ]
    if settings.compile and accelerator.device.type == "cpu":
        lines.append("On a CPU, compiling takes minutes and tends to make the steps slower. It is meant for a GPU.")
    return lines


def _require_agreement(state: object, what: str) -> None:
    """Every process calls this before any writes. Steps from different states would corrupt the checkpoint."""
    states = gather_object([json.dumps(state)])
    if others := [str(number) for number, other in enumerate(states) if other != states[0]]:
        raise UserError(f"Process {', '.join(others)} and process 0 do not have {what}, and run it again.")
