"""What travels with an exported model: the program that runs it, its settings and a card."""

import json
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from ...data.writing.card import write_card
from ...inference import ctranslate2_program
from ...inference.exports import SETTINGS_FILE
from ...model.generation_settings import MAX_EXTRA_LENGTH, GenerationSettings
from ...one_file import as_one_file
from ...tasks.loaded_model import LoadedModel

SNIPPET = """\
import runpy

translate = runpy.run_path({program!r})["translate"]
print(translate(["Your text here."]))
"""
NOTES = [
    "`python translate.py < FILE` in this folder does the same for each line of a file. The program prepares a text as "
    "the original model's pipeline does, so use it rather than `ctranslate2.Translator` alone. `translate.json` has "
    "its settings.",
    "CTranslate2 has its own beam search, so with several beams its output can differ from that of `generate()`.",
]


def search_settings(model: PreTrainedModel, target_tokens: list[str], unused_ids: list[int]) -> dict[str, Any]:
    """The model's generation settings, under CTranslate2's names."""
    saved = GenerationSettings(model, None, {})
    ends = saved.get("eos_token_id", model.config.eos_token_id)
    banned = [*saved.get("bad_words_ids", []), *([token] for token in [*saved.get("suppress_tokens", []), *unused_ids])]
    optional = dict(
        end_token=[target_tokens[end] for end in ends] if isinstance(ends, list) else None,
        suppress_sequences=[[target_tokens[token] for token in sequence] for sequence in banned],
        repetition_penalty=saved.get("repetition_penalty"),
        no_repeat_ngram_size=saved.get("no_repeat_ngram_size"),
    )
    return dict(
        beam_size=saved.get("num_beams", 1),
        length_penalty=saved.get("length_penalty", 1.0),
        min_decoding_length=saved.get("min_new_tokens", max(saved.get("min_length", 0) - 1, 0)),
        max_input_length=0,  # Or CTranslate2 would cut long texts without a word.
        max_batch_size=64,
        **{name: value for name, value in optional.items() if value},
    )


def write_program(loaded: LoadedModel, search: dict[str, Any], folder: Path) -> None:
    config = loaded.model.config
    settings = {
        "search": search,
        **_length_limits(loaded.model),
        "token_limit": config.max_position_embeddings,
        "languages": config.languages,
        "column_names": config.column_names,
        "source_style": config.source_style,
    }
    text = json.dumps(settings, ensure_ascii=False, indent=1)
    (folder / SETTINGS_FILE).write_text(text, encoding="utf-8")
    (folder / "translate.py").write_text(as_one_file(Path(ctranslate2_program.__file__)), encoding="utf-8")


def write_export_card(loaded: LoadedModel, folder: Path, final_path: Path, quantization: str) -> None:
    packages = "ctranslate2 tokenizers regex sentencex"
    if not isinstance(ctranslate2_program.open_tokenizer(folder), ctranslate2_program.PlainTokenizer):
        packages += " transformers sentencepiece sacremoses"
    write_card(
        folder,
        "A Transformer translator for CTranslate2",
        f"Exported by hf-vanilla-transformer, with {quantization} weights. "
        f"It needs no PyTorch: `pip install {packages}`.",
        SNIPPET.format(program=(final_path / "translate.py").as_posix()),
        NOTES,
        library_name="ctranslate2",
        pipeline_tag="translation",
        tags=["ctranslate2"],
    )


def _length_limits(model: PreTrainedModel) -> dict[str, int | None]:
    """The most tokens that `generate()` would write: in all, and beyond the source's length."""
    saved = GenerationSettings(model, None, {})
    forced_end = int(saved.get("forced_eos_token_id") is not None)  # It takes the last token's place.
    most = model.config.max_position_embeddings - 1  # The start token takes the first position.
    if saved.fixes_length:
        most = min(saved.get("max_new_tokens") or saved.get("max_length") - 1, most)
    extra = None if saved.fixes_length else saved.get("max_extra_length", MAX_EXTRA_LENGTH) - forced_end
    return {"max_length": most - forced_end, "max_extra_length": extra}
