"""The model card of a converted checkpoint."""

from pathlib import Path

from ...data.writing.card import WITHOUT_THE_PACKAGE, transformers_snippet, write_card
from ...data.writing.markdown import escape, table
from ...model.modeling import VanillaTransformerModel
from ...model.pretrained import VanillaTransformerPreTrainedModel
from ...tasks.by_name import TASKS

SIZES = ("encoder_layers", "decoder_layers", "d_model", "d_ff", "num_attention_heads", "vocab_size")


def write_conversion_card(
    folder: Path, name: str, model: VanillaTransformerPreTrainedModel, layout: str, notes: list[str]
) -> None:
    config, has_head = model.config, not isinstance(model, VanillaTransformerModel)
    task = TASKS["translation" if config.decoder_layers else "classification"]
    noun, pipeline = (task.noun, task.pipeline) if has_head else ("encoder", "feature-extraction")
    if not has_head:
        snippet = transformers_snippet(name, "pipeline", f'print(pipeline("{pipeline}", model=model)("Your text"))')
    elif (folder / "tokenizer_config.json").exists():
        snippet = transformers_snippet(name, "pipeline", task.example_call(config))
    else:
        snippet = transformers_snippet(name, task.auto_class, f"model = {task.auto_class}.from_pretrained(model)")
    rows = [
        *((size, getattr(config, size)) for size in SIZES),
        task.outputs(config) if has_head else ("pooling", config.classifier_pooling),
    ]
    write_card(
        folder,
        name,
        f'A Transformer {noun} ("Attention Is All You Need"), converted from a checkpoint in the {layout} '
        "layout by hf-vanilla-transformer. The checkpoint's licence and terms apply to it.",
        snippet,
        [
            WITHOUT_THE_PACKAGE,
            "\n".join(f"- {escape(note)}" for note in notes),
            "## Model",
            table(["Setting", "Value"], [*rows, ("parameters", f"{model.num_parameters():,}")]),
        ],
        pipeline_tag=pipeline,
    )
