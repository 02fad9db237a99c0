"""Beam 4 over Tatoeba's German sentences in fp32, from text to text, in sentences a second.

`tiny` is the shipped translator. A larger preset has random weights, and writes 16 tokens for each sentence.
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hf_vanilla_transformer import LoadedModel, export_model, load, translate
from hf_vanilla_transformer.batching import padded_batches
from hf_vanilla_transformer.model.generation import PaperAlpha, use_the_papers_search
from hf_vanilla_transformer.paper.search import MAX_EXTRA_LENGTH

from . import ctranslate2_process, peers
from .ctranslate2_process import Engine
from .measuring import TRANSLATOR, Setup, print_table, timed
from .memory import random_translator

SENTENCES, FEW = 1000, 96  # The second is for the slow cases: one sentence a call, and `base`.
RANDOM_OUTPUT_LENGTH = 16
OURS, MARIAN, CTRANSLATE2, COMPILED = "Ours", "Marian", "CTranslate2", "Ours, compiled"
BATCH_SIZES = {OURS: (64, 128, 256), MARIAN: (32, 128), CTRANSLATE2: (32, 64, 128)}


def speed(setup: Setup) -> None:
    """Each engine at its best batch size."""
    rows = []
    for preset in setup.presets:
        texts, outputs = setup.german(FEW if preset == "base" else SENTENCES), {}
        with tempfile.TemporaryDirectory() as scratch:
            engines = make_engines(setup, preset, Path(scratch))
            contenders = {
                name: {size: timed(keep_output, outputs, name, engine, texts, size) for size in BATCH_SIZES[name]}
                for name, engine in engines.items()
            }
            for engine in engines.values():
                engine(texts[:64], 64)
            best = setup.at_their_best(contenders)
        for name, (size, seconds) in best.items():
            same = sum(map(str.__eq__, outputs[OURS], outputs[name]))
            ratio = f"{seconds / best[OURS][1]:.2f}×"
            rows.append([preset, name, size, f"{len(texts) / seconds:,.1f}", ratio, f"{same} of {len(texts)}"])
    print_table(["Preset", "Engine", "Batch", "Sentences a second", "Our speed over that", "Our text"], rows)


def one_at_a_time(setup: Setup) -> None:
    texts = setup.german(FEW)
    with tempfile.TemporaryDirectory() as scratch:
        engines = make_engines(setup, "tiny", Path(scratch))
        engines[COMPILED] = partial(engines[OURS], compile=True)
        print(f"Compiling took {timed(engines[COMPILED], texts[:1], 1)():.0f} s.\n")
        seconds = setup.median_seconds({name: timed(call_for_each, each, texts) for name, each in engines.items()})
    print_table(["Engine", "Sentences a second"], [[name, f"{FEW / each:.1f}"] for name, each in seconds.items()])


def keep_output(outputs: dict[str, list[str]], name: str, engine: Engine, texts: list[str], batch_size: int) -> None:
    outputs[name] = engine(texts, batch_size)


def call_for_each(engine: Engine, texts: list[str]) -> None:
    for text in texts:
        engine([text], 1)


def make_engines(setup: Setup, preset: str, scratch: Path) -> dict[str, Engine]:
    loaded, limit = load(TRANSLATOR, device=str(setup.device)), {}
    if preset != "tiny":
        model = random_translator(preset, len(loaded.tokenizer), setup.device).eval()
        use_the_papers_search(model)
        model.generation_config.update(**(limit := {"max_new_tokens": RANDOM_OUTPUT_LENGTH}))
        loaded = LoadedModel("translation", model, loaded.tokenizer)
    export = export_model(loaded, scratch / "export", quantization="float32")
    alpha = PaperAlpha(loaded.model.generation_config.length_penalty)
    return {
        OURS: lambda texts, size, **options: translate(loaded, texts, batch_size=size, **options),
        MARIAN: partial(generate, peers.marian(loaded.model), loaded.tokenizer, length_penalty=alpha, **limit),
        CTRANSLATE2: ctranslate2_process.start(export, setup.device.type, torch.get_num_threads()),
    }


@torch.inference_mode()
def generate(model: Any, tokenizer: Any, texts: list[str], batch_size: int, **options: Any) -> list[str]:
    """With our search's settings, and sorted by length as ours and CTranslate2's are."""
    results = [""] * len(texts)
    for indexes, ids, mask in padded_batches(tokenizer(texts)["input_ids"], batch_size, 0, model.device):
        search = {"num_beams": 4, "max_new_tokens": ids.shape[1] + MAX_EXTRA_LENGTH}
        outputs = model.generate(input_ids=ids, attention_mask=mask, **search | options)
        for index, text in zip(indexes, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True):
            results[index] = text
    return results
