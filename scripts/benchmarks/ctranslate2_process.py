"""An export in a process of its own. In one process, the thread pools of the two engines halve both speeds."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import ctranslate2
from tokenizers import Tokenizer

from hf_vanilla_transformer import load, translate

Engine = Callable[[list[str], int], list[str]]  # Texts and a batch size → translations.


def start(folder: Path, device: str, threads: int, *, bare: bool = False, beams: int = 4) -> Engine:
    """Through our `translate`, or bare: as CTranslate2's own guide has it. The process ends with the function."""
    worker = ProcessPoolExecutor(1, get_context("spawn"))
    return lambda texts, size: worker.submit(_translate, (folder, device, threads, bare, beams), texts, size).result()


def _translate(setting: tuple, texts: list[str], size: int) -> list[str]:
    return _engine(*setting)(texts, size)


@cache
def _engine(folder: Path, device: str, threads: int, bare: bool, beams: int) -> Engine:
    if not bare:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        loaded = load(folder, device=device)
        return lambda texts, size: translate(loaded, texts, beams=beams, batch_size=size)
    engine = ctranslate2.Translator(str(folder), device, intra_threads=threads)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    saved = json.loads((folder / "translate.json").read_bytes())
    search = saved["search"] | {"beam_size": beams, "max_decoding_length": min(256, saved["max_length"])}

    def run(texts: list[str], size: int) -> list[str]:
        sources = [each.tokens for each in tokenizer.encode_batch(texts)]
        results = engine.translate_batch(sources, **search | {"max_batch_size": size})
        return tokenizer.decode_batch([[*map(tokenizer.token_to_id, each.hypotheses[0])] for each in results])

    return run
