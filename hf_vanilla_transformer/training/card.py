"""The model card. It quotes no training or validation row, because it is published."""

import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..data.languages import card_language
from ..evaluation.metrics import SCORE_NAMES, Scores, describe
from ..inspection.figures import drawable, figure_style
from ..paper.schedule import ADAM_BETAS, ADAM_EPSILON
from ..storage.cards import WITHOUT_THE_PACKAGE, escape, example_call, table, transformers_snippet, write_card
from ..storage.loaded_model import KINDS, LoadedModel
from ..storage.manifest import CONFUSION_FILE, CURVES_FILE
from .checkpoints import Record
from .start import describe_overrides
from .verdict import advice_on_losing, describe_baselines, verdict

MOST_CLASSES_DRAWN = 100
MOST_CLASSES_NUMBERED = 20


def write_training_card(loaded: LoadedModel, record: Record, folder: Path, name: str) -> None:
    """name: the folder's, without its path, which would tell the user's own."""
    kind, config = KINDS[loaded.task], loaded.config
    _draw_plots(record, folder)
    sections = [
        WITHOUT_THE_PACKAGE,
        "## Scores",
        escape(" ".join(verdict(record))),
        *_scores(record, [*describe_baselines(record), advice_on_losing(record, bool(config.pretrained_from)) or ""]),
        "## Data",
        "\n".join(f"- {escape(line)}" for line in record.summary),
        "## Training",
        table(["Setting", "Value"], (_head_settings if record.fold_scores else _settings)(loaded, record).items()),
        f"![Learning curves]({CURVES_FILE})" if record.history else "",
    ]
    write_card(
        folder,
        name,
        f'A {kind.noun} with the architecture of "Attention Is All You Need" (Vaswani et al., 2017), '
        "trained with hf-vanilla-transformer.",
        transformers_snippet(name, "pipeline", example_call(config)),
        sections,
        pipeline_tag=kind.pipeline,
        language=[*dict.fromkeys(filter(None, map(card_language, config.languages or [])))] or None,
    )


def _scores(record: Record, baselines: list[str]) -> list[str]:
    scores = record.scores or {}
    source = "Measured on the validation data, which also chose the weights. New data may score a little lower."
    if record.fold_scores:
        source = (
            "Cross-validated: each row was answered by a head that had not learnt it. The saved head learnt them all."
        )
    if record.fold_scores and record.fold_scores != scores:
        source = (
            f"Measured on the validation data. Cross-validated on the training data: {describe(record.fold_scores)}."
        )
    named = {name: f"{scores[key]:.2f}" for key, name in SCORE_NAMES.items() if key in scores}
    parts = [
        source,
        table(list(named), [list(named.values())]),
        *baselines,
    ]
    if "signature" in scores:
        parts.append(f"sacreBLEU signature: `{scores['signature']}`")
    if "threshold" in scores:
        parts.append(f"A label is given from a probability of {scores['threshold']:g}, chosen on held-out rows.")
    if "classes" in scores:
        rows = [
            [name, *(f"{figures[key]:.1f}" for key in ("precision", "recall", "f1")), figures["rows"]]
            for name, figures in scores["classes"].items()
        ]
        parts += [table(["Class", "Precision", "Recall", "F1", "Rows"], rows), f"![Confusion matrix]({CONFUSION_FILE})"]
    return parts


def _head_settings(loaded: LoadedModel, record: Record) -> dict[str, object]:
    config = loaded.config
    return {
        "Encoder": f"{config.pretrained_from or record.init_from}, frozen. Its licence applies to this model too",
        "Layers, width": f"{config.encoder_layers}, {config.d_model}",
        "Head": f"Logistic regression on every layer's mean, and on {config.ngrams:,} common n-grams",
        **({"Long texts": f"Read in windows of {config.attention_window} tokens"} if config.attention_window else {}),
        **_balance(record),
        "Training time": f"{record.seconds / 60:.1f} minutes",
    }


def _balance(record: Record) -> dict[str, str]:
    power = record.balance_power
    return {"Balance": f"Rare classes are favoured, by a power of {power}"} if power else {}


def _settings(loaded: LoadedModel, record: Record) -> dict[str, object]:
    settings, config = record.settings, loaded.model.config
    decay = "inverse square root" if settings.recipe == "paper" else "linear"
    adam = f"Adam, β = {ADAM_BETAS}, ε = {ADAM_EPSILON:g}"
    stop = f"; cooled down early, with patience {settings.patience}" if record.step < settings.max_steps else ""
    r_drop_start = settings.steps_before_r_drop + 1
    return {
        "Start": f"Preset {settings.preset}" if settings.preset else f"Fine-tuned from {record.init_from}",
        **({"Set in the config": describe_overrides(settings.config)} if settings.config else {}),
        **({"Added tokens": " ".join(settings.add_token)} if settings.add_token else {}),
        "Layers": f"{config.encoder_layers} + {config.decoder_layers}",
        "Width, feed-forward, heads": f"{config.d_model}, {config.d_ff}, {config.num_attention_heads}",
        "Parameters": f"{loaded.model.num_parameters():,}",
        "Vocabulary": f"{config.vocab_size:,} tokens",
        "Length of the run": f"{record.step:,} steps, {record.step / settings.steps_per_epoch:.3g} epochs{stop}",
        **({"Both directions": f"For {settings.two_way_steps:,} steps"} if settings.two_way_steps else {}),
        "Batch": f"{settings.batch_tokens:,} tokens",
        "Optimiser": f"Muon for the layers' matrices; otherwise {adam}" if settings.optimizer == "muon" else adam,
        **({"Weight decay": f"{settings.weight_decay:g}"} if settings.weight_decay else {}),
        **({"R-Drop": f"α = {settings.r_drop:g}, from step {r_drop_start:,}"} if settings.r_drop else {}),
        "Learning rate": f"{settings.learning_rate:.3g} after {settings.warmup_steps:,} steps, then {decay} decay",
        "Dropout, label smoothing": f"{settings.dropout:g}, {settings.label_smoothing:g}",
        "Subword dropout, token dropout": f"{settings.subword_dropout:g}, {settings.token_dropout:g}",
        "Adversarial norm": f"{settings.adversarial_norm:g}",
        "Piece sharing": "on" if settings.piece_sharing else "off",
        "Robust training": "on" if settings.robust else "off",
        **({"Output layer's learning rate": settings.head_learning_rate} if settings.head_learning_rate else {}),
        **({"Token embeddings": "Frozen"} if settings.freezes_tokens else {}),
        **({"Temperature": f"{record.temperature:.3g}, fitted on the validation data"} if record.temperature else {}),
        **_balance(record),
        "Precision, seed": f"{settings.precision}, {settings.seed}",
        "Kept": record.kept,
        "Training time": f"{record.seconds / 60:.1f} minutes",
    }


def _draw_plots(record: Record, folder: Path) -> None:
    with figure_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A label in a script that the fonts lack is no reason to alarm.
        if record.history:
            _learning_curves(record).savefig(folder / CURVES_FILE, dpi=120)
        if record.scores and "classes" in record.scores:
            _confusion_matrix(record.scores).savefig(folder / CONFUSION_FILE, dpi=120)


def _learning_curves(record: Record) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    epochs = [entry["step"] / record.settings.steps_per_epoch for entry in record.history]
    scores = {key: name for key, name in SCORE_NAMES.items() if key in record.history[0]}
    search = ", greedy search" if "chrf" in scores else ""
    for axes, title, curves in (
        (left, "Loss", {"training_loss": "Training, with label smoothing", "loss": "Validation"}),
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
    names = [
        textwrap.shorten(drawable(name), 200)[:40] for name in np.array(list(scores["classes"]), dtype=object)[drawn]
    ]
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
    axes.set(title=f"Held-out rows{part}", xlabel="Predicted", ylabel="True")
    for (row, column), count in np.ndenumerate(counts if is_small else np.empty((0, 0))):
        axes.text(column, row, str(count), ha="center", va="center", color="w" if shares[row, column] > 0.5 else "k")
    return figure
