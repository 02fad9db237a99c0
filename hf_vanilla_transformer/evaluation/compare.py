"""`compare`: several models on the same test sets, and whether their differences are real."""

import inspect
import json
import logging
import math
import os
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data.columns import Columns
from ..data.examples import Data, read_references
from ..data.formats.tables import listed
from ..errors import UserError, option
from ..fields import has_both_directions
from ..inference.score import PairScore, score_pairs
from ..model.configuration import VanillaTransformerConfig
from ..storage.atomic import new_file, require_new_file
from ..storage.checking import file_in
from ..storage.load import AnyModel, as_models, columns_for, load
from ..storage.loaded_model import KINDS, LoadedModel
from ..storage.manifest import RECORD_FILE
from .comparison_table import writer_for
from .evaluate import TestSet
from .metrics import SCORE_NAMES, Evaluation, Scores
from .significance import interval, p_value, scores_of, tallies

logger = logging.getLogger(__name__)

# A run's settings that follow from others or from its config, or that make no difference to the weights.
DERIVED = {"preset", "config", "epochs", "steps_per_epoch", "validation_steps", "averaging_steps", "save_steps"}
DERIVED |= {"tokenize", "report_to", "compile", "pass_tokens"}
CONFIG_FIELDS = inspect.get_annotations(VanillaTransformerConfig).keys() - {
    *("attribute_map", "keys_to_ignore_at_inference", "format_version", "source_style", "column_names", "use_cache")
}
STEP_COUNTS = ("max_steps", "warmup_steps")  # Augmentation changes an epoch's length a little from seed to seed.


@dataclass
class System:
    """A model, or a file of someone else's translations."""

    name: str
    loaded: LoadedModel | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # All that decided its weights, as far as that is known.
    given: Mapping[str, Any] = field(default_factory=dict)  # The options that its run was given.
    seed: object = None
    kept: str | None = None

    def differences(self, other: "System") -> dict[str, Any]:
        """Its settings that the other has another value for."""

        def differs(name: str) -> bool:
            ours, theirs = self.settings[name], other.settings.get(name, self.settings[name])
            if name in STEP_COUNTS and not (name in self.given and name in other.given):
                return not math.isclose(ours, theirs, rel_tol=0.03, abs_tol=1)
            return ours != theirs

        return {name: value for name, value in self.settings.items() if differs(name)}


def compare(
    models: Sequence[AnyModel],
    test: Data | Mapping[str, Data],
    columns: Columns | None = None,
    *,
    metric: str | None = None,
    group_seeds: bool = False,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **options: Any,
) -> list[Scores]:
    """For each model: the scores of `evaluate`, and a `metric`'s `interval`, `difference` and `p_value`.

    The first model is the baseline. A text file with a translation for each row may stand in a model's place. Several
    test sets go in a dictionary, by name. With `group_seeds`, runs that differ only in their seed share an entry.
    `out` gets the table as Markdown, LaTeX or CSV. `options` are those of `evaluate`.
    """
    if len(models := as_models(models)) < 2:
        raise UserError("A comparison needs a list of at least two models. The first is the baseline.")
    if out is not None:
        writer_for(out)
        require_new_file(out, overwrite)
    systems = [_open(model, number, device) for number, model in enumerate(models, 1)]
    tasks = [system.loaded.task if system.loaded else "translation" for system in systems]
    for system, task in zip(systems, tasks, strict=True):
        if task != tasks[0]:
            nouns = KINDS[tasks[0]].noun, KINDS[task].noun
            raise UserError(f"{systems[0].name} is a {nouns[0]} and {system.name} a {nouns[1]}. Give one kind.")
    tests = test if isinstance(test, Mapping) else {"": test}
    if len(tests) > 1 and (options.get("reference") or not all(system.loaded for system in systems)):
        raise UserError("A file of translations or references belongs to one test set. Compare on each by itself.")

    first = next((system.loaded for system in systems if system.loaded), None)
    columns = columns_for(first, columns) if first else columns or Columns()
    test_sets = {name: TestSet(tasks[0], listed(data), columns, **options) for name, data in tests.items()}
    groups = _seed_groups(systems) if group_seeds else [[index] for index in range(len(systems))]
    entries = [
        {"test": name or test_set.examples.name, **entry}
        for name, test_set in test_sets.items()
        for entry in _compare_on(test_set, systems, groups, metric, group_seeds)
    ]
    if out is not None:
        with new_file(out, overwrite) as path:
            path.write_text(writer_for(out)(entries), encoding="utf-8")
    return entries


def _compare_on(
    test_set: TestSet, systems: list[System], groups: list[list[int]], metric: str | None, group_seeds: bool
) -> list[Scores]:
    if len(test_set.examples.table) < 2:
        raise UserError(f"{test_set.examples.name} has one row, which cannot tell a difference from luck.")
    evaluations, runs = [], []
    for system in systems:
        logger.info("Scoring %s.", system.name)
        try:
            evaluations.append(_evaluate(system, test_set))
        except UserError as error:
            raise UserError(f"{system.name}: {error}") from error
        metric = _chosen_metric(metric, evaluations[0].scores)
        parameters = system.loaded.model.num_parameters() if system.loaded else None
        runs.append({"model": system.name, "parameters": parameters, "kept": system.kept, **evaluations[-1].scores})
    assert metric is not None
    if not any(run[metric] for run in runs):
        logger.warning(f"Every model has a {SCORE_NAMES[metric]} of 0. Another {option('metric')} may tell them apart.")

    counts, baseline, entries = tallies(metric, evaluations, test_set.tokenize), groups[0], []
    for group in groups:
        entry, system, scores = runs[group[0]], systems[group[0]], scores_of(counts, group)
        differences = system.differences(systems[0])
        if group_seeds:
            deviation = statistics.stdev(scores) if len(group) > 1 else None
            entry = _mean_of([runs[index] for index in group]) | {"seed_deviation": deviation}
        elif system.kept and systems[0].kept and system.seed != systems[0].seed:
            differences["seed"] = system.seed
        entry = entry | {"differs_in": differences, "metric": metric, "interval": interval(counts, group)}
        entry |= {"difference": None, "difference_interval": None, "p_value": None}
        if group is not baseline:
            entry["difference"] = statistics.fmean(scores) - statistics.fmean(scores_of(counts, baseline))
            entry["difference_interval"] = interval(counts, group, minus=baseline)
            entry["p_value"] = p_value(counts, baseline, group)
        entries.append(entry)
    return entries


def _open(model: AnyModel, number: int, device: str | None) -> System:
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name and Path(name).expanduser().is_file():
        return System(name)
    loaded = load(model, device=device, allow_export=False)
    system = System(name or f"model {number}", loaded)
    system.settings = {field: getattr(loaded.config, field) for field in sorted(CONFIG_FIELDS)}
    # The stock Trainer keeps its seed in a pickle. Other weights show that it was another.
    system.seed = sum(float(weight.detach().float().sum()) for weight in loaded.model.parameters())
    if name and (path := file_in(name, RECORD_FILE)):
        try:
            record = json.loads(Path(path).read_bytes())
            settings = {key: value for key, value in record["settings"].items() if key not in DERIVED}
            data = {f"{role} data": file["digest"][:8] for role, file in record["data"].items()}
        except (ValueError, KeyError):  # Someone else's file of that name.
            return system
        system.seed, system.kept, system.given = settings.pop("seed"), record["kept"], record.get("options") or {}
        system.settings |= settings | {"validation data": None} | data | {"init_from": record["init_from"]}
    return system


def _evaluate(system: System, test_set: TestSet) -> Evaluation:
    if system.loaded is None:
        return test_set.score_translations(read_references([system.name], test_set.data, test_set.columns)[0])
    own, asked = system.loaded.config.languages, test_set.columns.languages
    if own and asked and tuple(own) != tuple(asked) and not has_both_directions(system.loaded.config):
        logger.warning("%s translates %s to %s, and is tested on %s to %s.", system.name, *own, *asked)
    evaluation = test_set.score(system.loaded)
    if test_set.task == "translation":
        sources, targets = (column.to_pylist() for column in test_set.examples.table.columns)
        pairs = zip(system.loaded.tagged(sources, asked), targets, strict=True)
        if scored := [each for each in score_pairs(system.loaded, pairs) if isinstance(each, PairScore)]:
            loss = -sum(each.log_probability for each in scored) / sum(each.tokens for each in scored)
            evaluation.scores["perplexity"] = math.exp(min(loss, 700))
    return evaluation


def _chosen_metric(given: str | None, scores: Scores) -> str:
    offered = [name for name in SCORE_NAMES if name in scores and name != "calibration_error"]
    if given is not None and given not in offered:
        raise UserError(f"These models have no score {given!r}. Give {option('metric')} one of {', '.join(offered)}.")
    return given or offered[0]


def _seed_groups(systems: Sequence[System]) -> list[list[int]]:
    """The systems' indexes. A model that is given twice is not taken for two seeds."""

    def belongs(system: System, group: list[int]) -> bool:
        first, seeds = systems[group[0]], [systems[index].seed for index in group]
        is_alike = system.loaded and first.loaded and bool(system.kept) == bool(first.kept)
        return bool(is_alike) and not system.differences(first) and system.seed not in seeds

    groups: list[list[int]] = []
    for index, system in enumerate(systems):
        if (group := next((group for group in groups if belongs(system, group)), None)) is None:
            groups.append(group := [])
        group.append(index)
    if len(groups) == len(systems):
        logger.warning("No two of these models differ only in their seed.")
    return groups


def _mean_of(runs: list[Scores]) -> Scores:
    """The entry of runs that differ only in their seed."""
    entry: Scores = {name: runs[0][name] for name in ("model", "parameters", "signature", "bare") if name in runs[0]}
    entry |= {
        name: statistics.fmean(run[name] for run in runs) for name in (*SCORE_NAMES, "perplexity") if name in runs[0]
    }
    return entry | {"runs": runs}
