"""The model card. It quotes no training or validation row, because it is published."""

import json
import re
from pathlib import Path

from huggingface_hub import ModelCardData

from ..loading import KINDS, LoadedModel
from ..markdown import code_block, escape, table
from ..model.translating import source_style
from ..text.sentences import primary_language
from .metrics import SCORE_NAMES, Scores
from .prose import describe_sources
from .recipe import ADAM_BETAS, ADAM_EPSILON
from .record import Record
from .robustness import WAYS, Figures, describe_way
from .run_folder import CARD_FILE, CONFUSION_FILE, CURVES_FILE

PIPELINES = {"translation": "translation", "classification": "text-classification"}


def write_card(loaded: LoadedModel, record: Record, folder: Path, final_path: Path) -> None:
    config = loaded.model.config
    header = ModelCardData(
        library_name="transformers",
        pipeline_tag=PIPELINES[record.task],
        tags=["vanilla-transformer"],
        language=[*dict.fromkeys(map(primary_language, config.languages or []))] or None,
    )
    sources = [describe_sources(style, record.settings.robust)] if (style := source_style(config)) else []
    sections = [
        f"---\n{header.to_yaml()}\n---",
        f"# {escape(final_path.resolve().name)}",
        f'A {KINDS[loaded.task]} with the architecture of "Attention Is All You Need" (Vaswani et al., 2017), '
        "trained with hf-vanilla-transformer.",
        "## Use",
        code_block(_snippet(loaded, final_path)),
        "Without the package, leave out its import and pass `trust_remote_code=True`.",
        "## Scores",
        *_scores(record.scores or {}),
        *_robustness(record.robustness or {}),
        "## Data",
        "\n".join(f"- {escape(line)}" for line in [*record.summary, *sources]),
        "## Training",
        table(["Setting", "Value"], _settings(loaded, record).items()),
        f"![Learning curves]({CURVES_FILE})",
    ]
    (folder / CARD_FILE).write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def with_model_name(card: str, name: str) -> str:
    """The card, with its snippet loading the model from `name`."""
    return re.sub(r'(?m)^model = ".*"$', lambda _: f"model = {_literal(name)}", card, count=1)


def _snippet(loaded: LoadedModel, path: Path) -> str:
    if loaded.task == "translation":
        use = 'translator = pipeline("translation", model=model)\nprint(translator("Your text"))'
    elif hasattr(loaded.model.config, "threshold"):
        use = (
            'classifier = pipeline("text-classification", model=model, top_k=None)\n'
            'scores = classifier("Your text")[0]\n'
            'print([each["label"] for each in scores if each["score"] >= classifier.model.config.threshold])'
        )
    else:
        use = 'classifier = pipeline("text-classification", model=model)\nprint(classifier("Your text"))'
    imports = "import hf_vanilla_transformer  # Registers the model.\nfrom transformers import pipeline"
    return f"{imports}\n\nmodel = {_literal(str(path.resolve()))}\n{use}"


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _scores(scores: Scores) -> list[str]:
    named = {name: f"{scores[key]:.2f}" for key, name in SCORE_NAMES.items() if key in scores}
    parts = [
        "Measured on the validation data, which also chose the weights. New data may score a little lower.",
        table(list(named), [list(named.values())]),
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
    return {
        "Start": f"Preset {settings.preset}" if settings.preset else f"Fine-tuned from {record.init_from}",
        "Layers": f"{config.encoder_layers} + {config.decoder_layers}",
        "Width, feed-forward, heads": f"{config.d_model}, {config.d_ff}, {config.num_attention_heads}",
        "Parameters": f"{loaded.model.num_parameters():,}",
        "Vocabulary": f"{config.vocab_size:,} tokens",
        "Length of the run": f"{settings.max_steps:,} steps, {settings.epochs:.3g} epochs",
        "Batch": f"{settings.batch_tokens:,} tokens",
        "Optimiser": f"Adam, β = {ADAM_BETAS}, ε = {ADAM_EPSILON:g}",
        "Learning rate": f"{settings.learning_rate:.3g} after {settings.warmup_steps:,} steps, then {decay} decay",
        "Dropout, label smoothing": f"{settings.dropout:g}, {config.label_smoothing:g}",
        "Subword dropout, token dropout": f"{settings.subword_dropout:g}, {settings.token_dropout:g}",
        "Adversarial norm": f"{settings.adversarial_norm:g}",
        "Piece sharing": "on" if settings.piece_sharing else "off",
        "Robust training": "on" if settings.robust else "off",
        "Precision, seed": f"{settings.precision}, {settings.seed}",
        "Kept": record.kept,
        "Training time": f"{record.seconds / 60:.1f} minutes",
    }
