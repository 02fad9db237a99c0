"""Beam 4 over Multi30k test2016 in fp32, from text to text, in sentences a second."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import pipeline

from hf_vanilla_transformer import LoadedModel, export_model, load, read_examples, train
from hf_vanilla_transformer.model.batching import padded_batches
from hf_vanilla_transformer.model.generation import PenaltyAdapter
from hf_vanilla_transformer.model.generation_settings import MAX_EXTRA_LENGTH
from hf_vanilla_transformer.paper.search import length_penalty

from . import ctranslate2_process, peers
from .measuring import Setup, print_table, timed
from .memory import random_translator

EPOCHS = {"tiny": 12, "small": 4}
FEW = 96  # Sentences for the slow cases: batches of 1, and `base`.
BASE_OUTPUT_LENGTH = 16
Engine = Callable[[list[str], int], list[str]]
COLUMNS = ["Ours", "Marian", "Our generate()", "CTranslate2", "CTranslate2 int8"]


def speed(setup: Setup) -> None:
    texts = read_examples("translation", setup.multi30k("test2016")).table["source"].to_pylist()
    rows, agreement = [], []
    for preset in setup.presets:
        with tempfile.TemporaryDirectory() as scratch:
            engines = make_engines(setup, preset, Path(scratch))
            for batch_size in (32,) if preset == "base" else (32, 1):
                is_whole = batch_size == 32 and preset != "base"
                names = COLUMNS if is_whole else [name for name in COLUMNS if name not in ("Marian", "Our generate()")]
                some, outputs = texts if is_whole else texts[:FEW], {}
                keep = partial(keep_output, outputs, some, batch_size)
                seconds = setup.median_seconds({name: timed(keep, name, engines[name]) for name in names})
                cells = {
                    name: f"{len(some) / time:,.1f} ({time / seconds['Ours']:.2f}×)" for name, time in seconds.items()
                }
                cells["Ours"] = f"{len(some) / seconds['Ours']:,.1f}"
                rows.append([preset, batch_size, *(cells.get(name, "") for name in COLUMNS)])
                if is_whole:
                    outputs["Ours, reversed, batch 7"] = engines["Ours"](texts[::-1], 7)[::-1]
                    same = {name: sum(map(str.__eq__, outputs["Ours"], other)) for name, other in outputs.items()}
                    agreement.append(f"{preset}, texts equal to ours of {len(texts)}: {same}")
    print_table(["Preset", "Batch", *COLUMNS], rows)
    print(*agreement, sep="\n")


def keep_output(outputs: dict[str, list[str]], texts: list[str], batch_size: int, name: str, engine: Engine) -> None:
    """The first call only warms up, and needs few texts."""
    outputs[name] = engine(texts if name in outputs else texts[:64], batch_size)


def trained(setup: Setup, preset: str) -> LoadedModel:
    folder = setup.models / f"multi30k-{preset}"
    if not (folder / "config.json").exists():
        data, valid = setup.multi30k("train"), setup.multi30k("val")
        train("translation", data, folder, valid=valid, preset=preset, epochs=EPOCHS[preset], resume=True)
    return load(folder, device=str(setup.device))


def make_engines(setup: Setup, preset: str, scratch: Path) -> dict[str, Engine]:
    forced = {}
    if preset == "base":  # Random weights, so both sides are made to write the same number of tokens.
        tokenizer = trained(setup, "tiny").tokenizer
        loaded = LoadedModel("translation", random_translator(preset, len(tokenizer), setup.device).eval(), tokenizer)
        loaded.model.generation_config.update(num_beams=4, max_new_tokens=BASE_OUTPUT_LENGTH)
        forced = {"min_decoding_length": BASE_OUTPUT_LENGTH}
    else:
        loaded = trained(setup, preset)
    ours = pipeline("translation", model=loaded.model, tokenizer=loaded.tokenizer, device=setup.device)
    engines: dict[str, Engine] = {
        "Ours": lambda texts, size: [row["translation_text"] for row in ours(texts, batch_size=size)],
        "Marian": partial(generate, peers.marian(loaded.model), loaded.tokenizer),
        "Our generate()": partial(generate, loaded.model, loaded.tokenizer),
    }
    for name, quantization in (("CTranslate2", "float32"), ("CTranslate2 int8", "int8")):
        folder = export_model(loaded, scratch / quantization, quantization=quantization)
        program = ctranslate2_process.start(folder, setup.device.type, torch.get_num_threads())
        engines[name] = lambda texts, size, program=program: program(texts, max_batch_size=size, **forced)
    if preset == "base":
        loaded.model.generation_config.eos_token_id = None
    return engines


@torch.inference_mode()
def generate(model: Any, tokenizer: Any, texts: list[str], batch_size: int) -> list[str]:
    """Sorted by length, as ours and CTranslate2's are."""
    results = [""] * len(texts)
    for indexes, ids, mask in padded_batches(tokenizer(texts)["input_ids"], batch_size, 0, model.device):
        options = {}
        if model.config.model_type == "marian":  # Ours has these in its generation config.
            limit = ids.shape[1] + MAX_EXTRA_LENGTH
            options = {"num_beams": 4, "length_penalty": PenaltyAdapter(length_penalty), "max_new_tokens": limit}
        outputs = model.generate(input_ids=ids, attention_mask=mask, **options)
        for index, text in zip(indexes, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True):
            results[index] = text
    return results
