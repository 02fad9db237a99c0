"""The model card. It quotes no training or validation row, because it is published."""

from pathlib import Path

from ..data.writing.card import WITHOUT_THE_PACKAGE, transformers_snippet, write_card
from ..data.writing.markdown import escape, table
from ..model.configuration import VanillaTransformerConfig
from ..model.translating import source_style
from ..paper.schedule import ADAM_BETAS, ADAM_EPSILON
from ..tasks.by_name import TASKS
from ..tasks.loaded_model import LoadedModel
from ..tasks.metrics import SCORE_NAMES, Scores
from ..text.sentences import primary_language
from ..wording import as_flags
from .baselines import advice_on_losing, describe_baselines
from .overrides import describe_overrides
from .own_files import CONFUSION_FILE, CURVES_FILE
from .prose import describe_sources
from .record import Record
from .robustness import WAYS, Figures, describe_way


def write_training_card(loaded: LoadedModel, record: Record, folder: Path, final_path: Path) -> None:
    task, config = TASKS[loaded.task], loaded.model.config
    sources = [describe_sources(style, record.settings.robust)] if (style := source_style(config)) else []
    sections = [
        WITHOUT_THE_PACKAGE,
        "## Scores",
        *_scores(record.scores or {}, _baselines(record, config)),
        *_robustness(record.robustness or {}),
        "## Data",
        "\n".join(f"- {escape(line)}" for line in [*record.summary, *sources]),
        "## Training",
        table(["Setting", "Value"], _settings(loaded, record).items()),
        f"![Learning curves]({CURVES_FILE})",
    ]
    write_card(
        folder,
        final_path.resolve().name,
        f'A {task.noun} with the architecture of "Attention Is All You Need" (Vaswani et al., 2017), '
        "trained with hf-vanilla-transformer.",
        transformers_snippet(str(final_path.resolve()), "pipeline", task.example_call(config)),
        sections,
        pipeline_tag=task.pipeline,
        language=[*dict.fromkeys(map(primary_language, config.languages or []))] or None,
    )


def _baselines(record: Record, config: VanillaTransformerConfig) -> list[str]:
    if record.baselines is None:
        return []
    return [f"{describe_baselines(record)} {as_flags(advice_on_losing(record, config) or '')}".strip()]


def _scores(scores: Scores, baselines: list[str]) -> list[str]:
    named = {name: f"{scores[key]:.2f}" for key, name in SCORE_NAMES.items() if key in scores}
    parts = [
        "Measured on the validation data, which also chose the weights. New data may score a little lower.",
        table(list(named), [list(named.values())]),
        *baselines,
    ]
    if "signature" in scores:
        parts.append(f"sacreBLEU signature: `{scores['signature']}`")
    if "threshold" in scores:
        parts.append(f"A label is given from a probability of {scores['threshold']:g}, chosen on the same data.")
    if "classes" in scores:
        rows = [
            [name, *(f"{figures[key]:.1f}" for key in ("precision", "recall", "f1")), figures["rows"]]
            for name, figures in scores["classes"].items()
        ]
        parts += [table(["Class", "Precision", "Recall", "F1", "Rows"], rows), f"![Confusion matrix]({CONFUSION_FILE})"]
    return parts


def _robustness(ways: dict[str, Figures]) -> list[str]:
    rows = [[WAYS[way], describe_way(figures), figures["texts"]] for way, figures in ways.items()]
    parts = [
        "### Text as people write it",
        "Validation pairs, rewritten in each way that applies to them. Capitals are scored without regard to case. "
        "A link or a number that the model does not place is added at the end of its sentence.",
        table(["Written as", "Result", "Texts"], rows),
    ]
    return parts if rows else []


def _settings(loaded: LoadedModel, record: Record) -> dict[str, object]:
    settings, config = record.settings, loaded.model.config
    decay = "inverse square root" if settings.recipe == "paper" else "linear"
    adam = f"Adam, β = {ADAM_BETAS}, ε = {ADAM_EPSILON:g}"
    stop = f"; stopped early, with patience {settings.patience}" if record.step < settings.max_steps else ""
    return {
        "Start": f"Preset {settings.preset}" if settings.preset else f"Fine-tuned from {record.init_from}",
        **({"Set in the config": describe_overrides(settings.config)} if settings.config else {}),
        **({"Added tokens": " ".join(settings.add_token)} if settings.add_token else {}),
        "Layers": f"{config.encoder_layers} + {config.decoder_layers}",
        "Width, feed-forward, heads": f"{config.d_model}, {config.d_ff}, {config.num_attention_heads}",
        "Parameters": f"{loaded.model.num_parameters():,}",
        "Vocabulary": f"{config.vocab_size:,} tokens",
        "Length of the run": f"{record.step:,} steps, {record.step / settings.steps_per_epoch:.3g} epochs{stop}",
        "Batch": f"{settings.batch_tokens:,} tokens",
        "Optimiser": f"Muon for the layers' matrices; otherwise {adam}" if settings.optimizer == "muon" else adam,
        **({"Weight decay": f"{settings.weight_decay:g}"} if settings.weight_decay else {}),
        **({"R-Drop": f"α = {settings.r_drop:g}, after a third of the steps"} if settings.r_drop else {}),
        "Learning rate": f"{settings.learning_rate:.3g} after {settings.warmup_steps:,} steps, then {decay} decay",
        "Dropout, label smoothing": f"{settings.dropout:g}, {config.label_smoothing:g}",
        "Subword dropout, token dropout": f"{settings.subword_dropout:g}, {settings.token_dropout:g}",
        "Adversarial norm": f"{settings.adversarial_norm:g}",
        "Piece sharing": "on" if settings.piece_sharing else "off",
        "Robust training": "on" if settings.robust else "off",
        **({"Output layer's learning rate": settings.head_learning_rate} if settings.head_learning_rate else {}),
        **({"Token embeddings": "Frozen"} if settings.freezes_tokens else {}),
        **({"Temperature": f"{record.temperature:.3g}, fitted on the validation data"} if record.temperature else {}),
        **({"Balance": "Rare classes are favoured"} if settings.balance else {}),
        "Precision, seed": f"{settings.precision}, {settings.seed}",
        "Kept": record.kept,
        "Training time": f"{record.seconds / 60:.1f} minutes",
    }
