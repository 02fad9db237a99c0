"""The learning curves, and a classifier's confusion matrix."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..data.writing.fonts import figure_style
from ..tasks.by_name import TASKS
from ..tasks.metrics import SCORE_NAMES, Scores
from .own_files import CONFUSION_FILE, CURVES_FILE
from .record import Record

MOST_CLASSES_DRAWN = 100
MOST_CLASSES_NUMBERED = 20


def draw_plots(record: Record, folder: Path) -> None:
    with figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A label in a script that the fonts lack is no reason to alarm.
        _learning_curves(record).savefig(folder / CURVES_FILE, dpi=120)
        if record.scores and "classes" in record.scores:
            _confusion_matrix(record.scores).savefig(folder / CONFUSION_FILE, dpi=120)


def _learning_curves(record: Record) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    epochs = [entry["step"] / record.settings.steps_per_epoch for entry in record.history]
    scores = {key: name for key, name in SCORE_NAMES.items() if key in record.history[0]}
    search = TASKS[record.task].quick_search
    for axes, title, curves in (
        (left, "Loss", {"training_loss": "Training", "loss": "Validation"}),
        (right, f"Validation scores{search}", scores),
    ):
        for key, name in curves.items():
            axes.plot(epochs, [entry[key] for entry in record.history], marker="o", markersize=3, label=name)
        axes.set(title=title, xlabel="Epoch")
        axes.grid(alpha=0.3)
        axes.legend()
    return figure


def _confusion_matrix(scores: Scores) -> Figure:
    """Each row is shaded by its own shares, so that a small class is as readable as a large one."""
    rows = np.array([figures["rows"] for figures in scores["classes"].values()])
    drawn = np.sort(np.argsort(-rows, kind="stable")[:MOST_CLASSES_DRAWN])
    names = [textwrap.shorten(name, 200)[:40] for name in np.array(list(scores["classes"]), dtype=object)[drawn]]
    counts = np.array(scores["confusion"])[np.ix_(drawn, drawn)]
    shares = counts / rows[drawn, None].clip(min=1)
    is_small = len(names) <= MOST_CLASSES_NUMBERED

    side = 3 + len(names) * (0.45 if is_small else 0.14) + 0.06 * max(map(len, names))
    figure = Figure(figsize=(side + 1, side), layout="compressed")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="Share of the true class's rows")
    size, slant = (10, 45) if is_small else (7, 90)
    axes.set_xticks(range(len(names)), names, rotation=slant, ha="right", rotation_mode="anchor", fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    part = f", the {len(names)} largest classes" if len(names) < len(rows) else ""
    axes.set(title=f"Validation data{part}", xlabel="Predicted", ylabel="True")
    for (row, column), count in np.ndenumerate(counts if is_small else np.empty((0, 0))):
        axes.text(column, row, str(count), ha="center", va="center", color="w" if shares[row, column] > 0.5 else "k")
    return figure
