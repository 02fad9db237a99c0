"""Translates with this folder's model: `python translate.py FILE --out OUT`, or `translate(texts)` in Python.

An export holds this file as `translate.py`, joined with the text layer. It needs neither PyTorch nor our package.
"""

import argparse
import functools
import json
import logging
import os
import sys
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ctranslate2

from ..errors import UserError
from ..fields import language_pair, source_style
from ..text.cleaning import clean, require_list
from ..text.layer import TextTranslator
from ..text.plain_tokenizer import PlainTokenizer
from ..text.stand_ins import Hypothesis
from ..text.words import for_targets

SMALL_MODEL_BYTES = 64 * 2**20


def open_tokenizer(folder: Path) -> Any:
    settings = json.loads((folder / "tokenizer_config.json").read_text(encoding="utf-8"))
    if (folder / "tokenizer.json").is_file() and not settings.get("clean_up_tokenization_spaces"):
        return PlainTokenizer(folder, settings)
    from transformers import AutoTokenizer  # Marian's and FSMT's are written in Python.

    return AutoTokenizer.from_pretrained(folder)


class ExportedModel:
    def __init__(self, folder: Path, device: str = "cpu", device_index: int = 0) -> None:
        self.settings = json.loads((folder / "translate.json").read_text(encoding="utf-8"))
        recorded = ("languages", "column_names", "source_style", "text_pairs")
        self.config = SimpleNamespace(**{name: self.settings.get(name) for name in recorded})
        # A small model's products take less time than handing them to threads does. So each thread gets its own batch.
        cores = int(os.environ.get("OMP_NUM_THREADS") or min(8, os.cpu_count() or 1))
        is_small = (folder / "model.bin").stat().st_size < SMALL_MODEL_BYTES
        threads = {"inter_threads": cores, "intra_threads": 1} if is_small else {}
        self.engine = ctranslate2.Translator(str(folder), device, device_index=device_index, **threads)
        self.tokenizer = open_tokenizer(folder)
        own = folder / "target_tokenizer"
        self.target_tokenizer = open_tokenizer(own) if own.is_dir() else self.tokenizer
        self.source_tokens = {index: token for token, index in self.tokenizer.get_vocab().items()}

    def text_translator(
        self, split: bool | None = None, bare: bool = False, to: str | None = None, **options: Any
    ) -> TextTranslator:
        return TextTranslator(
            tokenizer=self.tokenizer,
            engine=ExportEngine(self, options),
            token_limit=self.settings["token_limit"],
            style=source_style(self.config),
            languages=language_pair(self.config),
            split=split,
            bare=bare,
            to=to,
            hypothesis_count=options.get("num_hypotheses", 1),
        )


class ExportEngine:
    """An export, as the text layer uses it. CTranslate2 reads and writes tokens, not ids."""

    def __init__(self, model: ExportedModel, options: dict[str, Any]) -> None:
        self.model, self.options = model, options

    def search(self, sources: list[list[int]]) -> list[list[Hypothesis]]:
        """CTranslate2 has one length limit for a whole batch, so each output is cut to its own afterwards."""
        settings = self.model.settings
        extra, most = settings["max_extra_length"], settings["max_length"]
        limits = [most if extra is None else min(len(source) + extra, most) for source in sources]
        options = {**settings["search"], "max_decoding_length": max(limits), **self.options}
        rows = []
        for result, limit in zip(
            self.model.engine.translate_batch(self.tokens(sources), **options), limits, strict=True
        ):
            found = zip_longest(result.hypotheses, result.scores)
            rows.append([Hypothesis(self.text_of(tokens[:limit]), score) for tokens, score in found])
        return [row + row[:1] * (options.get("num_hypotheses", 1) - len(row)) for row in rows]

    def encode_targets(self, texts: list[str]) -> list[list[str]]:
        tokenizer = self.model.target_tokenizer
        if isinstance(tokenizer, PlainTokenizer):
            rows = tokenizer(texts)["input_ids"]
            return [[str(tokenizer.backend.id_to_token(each)) for each in ids] for ids in rows]
        return [*map(tokenizer.convert_ids_to_tokens, for_targets(tokenizer)(text_target=texts)["input_ids"])]

    def score(self, sources: list[list[int]], targets: list[list[str]]) -> list[list[float]]:
        targets = [
            target[:-1][: self.model.settings["token_limit"] - 1] for target in targets
        ]  # It adds the end token.
        results = self.model.engine.score_batch(self.tokens(sources), targets, max_batch_size=32, max_input_length=0)
        return [result.log_probs for result in results]

    def tokens(self, sources: list[list[int]]) -> list[list[str]]:
        return [[self.model.source_tokens[index] for index in ids] for ids in sources]

    def text_of(self, tokens: list[str]) -> str:
        tokenizer = self.model.target_tokenizer
        if tokenizer.is_fast:
            return tokenizer.decode(tokenizer.convert_tokens_to_ids(tokens), skip_special_tokens=True)
        # Marian's and FSMT's tokenizers would turn the tokens into the source's ids.
        return tokenizer.convert_tokens_to_string([each for each in tokens if each not in tokenizer.all_special_tokens])


@functools.cache
def exported_model() -> ExportedModel:
    return ExportedModel(Path(__file__).parent)


def translate(texts: Iterable[str], split: bool | None = None, **options: Any) -> list[str]:
    """One translation for each text. `to` chooses the language. Other options go to CTranslate2's `translate_batch`."""
    translator = exported_model().text_translator(split, **options)
    return [best.text for best, *_ in translator.translate(require_list(texts))]


def main() -> int:
    """One line out for each line in. A line that is too long gives an empty one, and the exit status 1."""
    parser = argparse.ArgumentParser(description="Translate UTF-8 text, a line at a time.")
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="one text a line (default: standard input)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file (default: standard output)")
    parser.add_argument("--split", action=argparse.BooleanOptionalAction, help="translate sentence by sentence")
    parser.add_argument("--to", metavar="LANG", help="the target language, for a model of both directions")
    arguments = parser.parse_args()
    logging.basicConfig(format="warning: %(message)s")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        translator = exported_model().text_translator(arguments.split, to=arguments.to)
        given = arguments.file.open("rb") if arguments.file else sys.stdin.buffer
        lines = [line.decode("utf-8-sig").rstrip("\r\n") for line in given]
        out = arguments.out.open("x", encoding="utf-8") if arguments.out else sys.stdout
    except UnicodeDecodeError:
        sys.exit("error: The input is not UTF-8 text. Save it as UTF-8.")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}.")
    except UserError as error:
        sys.exit(f"error: {error}")
    answers = translator.complete([translator.read(line) for line in lines])
    for number, (line, answer) in enumerate(zip(lines, answers, strict=True), 1):
        if answer.too_long:
            answer.warnings = [answer.too_long]
        answer.warn(f"Line {number}")
        print(" ".join(answer.hypotheses[0].text.splitlines()) if answer.hypotheses and clean(line) else "", file=out)
    out.flush()
    return int(any(answer.too_long for answer in answers))


if __name__ == "__main__":
    sys.exit(main())
