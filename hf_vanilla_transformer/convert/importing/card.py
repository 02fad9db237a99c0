"""The model card of a converted checkpoint."""

from pathlib import Path

from ...data.writing.card import WITHOUT_THE_PACKAGE, transformers_snippet, write_card
from ...data.writing.markdown import escape, table
from ...model.pretrained import VanillaTransformerPreTrainedModel
from .layouts import Layout

SIZES = ("encoder_layers", "decoder_layers", "d_model", "d_ff", "num_attention_heads", "vocab_size")


def write_conversion_card(
    folder: Path, name: str, model: VanillaTransformerPreTrainedModel, layout: Layout, notes: list[str]
) -> None:
    task, config = layout.task, model.config
    if (folder / "tokenizer_config.json").exists():
        snippet = transformers_snippet(name, "pipeline", task.example_call(config))
    else:
        snippet = transformers_snippet(name, task.auto_class, f"model = {task.auto_class}.from_pretrained(model)")
    rows = [*((size, getattr(config, size)) for size in SIZES), task.outputs(config)]
    write_card(
        folder,
        name,
        f'A Transformer {task.noun} ("Attention Is All You Need"), converted from a checkpoint in the {layout.name} '
        "layout by hf-vanilla-transformer. The checkpoint's licence and terms apply to it.",
        snippet,
        [
            WITHOUT_THE_PACKAGE,
            "\n".join(f"- {escape(note)}" for note in notes),
            "## Model",
            table(["Setting", "Value"], [*rows, ("parameters", f"{model.num_parameters():,}")]),
        ],
        pipeline_tag=task.pipeline,
    )
