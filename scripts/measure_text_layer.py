"""How the text layer does around the shipped translator, on Tatoeba pairs that the model never learnt from.

A span takes the place of a name or a number. It stands right if the word before it or the word after it is that of the
reference or of the sentence's plain translation. Markup goes around one word, and stands right if it encloses exactly
that word's translation, with any clitic, as in "he's". DATA holds tatoeba/deu-eng.zip.
"""

import argparse
import logging
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import regex
from sacrebleu import corpus_bleu

from hf_vanilla_transformer import Columns, load, read_examples, translate
from hf_vanilla_transformer.data.lexicon import Lexicon
from hf_vanilla_transformer.data.splits import Split, input_hashes, split_rows
from hf_vanilla_transformer.storage.seen_rows import SeenRows

MODEL = Path(__file__).parents[1] / "model_cards" / "tatoeba-de-en"
SPANS = {
    "name": ["{user}", "%1$s", "@anna_k", "anna@example.org", "`root`", "%s", "https://example.org/a?b=1", "😀"],
    "number": ["%d", "{count}", "½", "48213", "17"],
}
MARKUP = [("<b>", "</b>"), ("**", "**"), ("[", "](https://example.org)"), ('<a href="x">', "</a>")]
NAMES = """Kowalczyk Özdemir Müller Schmidt Anna Lena Jonas Weber Nguyen Yilmaz Hoffmann Schneider Sabine Jürgen Okafor
Minjun Haruki Priya Mehmet Olga Wojciech Siobhan Lukas Katharina Becker Vogelsang Fischer Giuseppe Chen Björn""".split()
Pair = tuple[str, str]


def splits(data: Path) -> list[Split]:
    """Training, validation and test pairs, as they were drawn for the shipped model."""
    columns = Columns(source_column=2, target_column=1, header=False)
    pairs = read_examples("translation", data / "tatoeba" / "deu-eng.zip", columns)
    others, test = split_rows(pairs, 1)
    is_learnt = np.isin(input_hashes(pairs)[others], SeenRows.read(MODEL).trained)
    return [Split(pairs, rows) for rows in (others[is_learnt], others[~is_learnt], test)]


def neighbours(text: str, word: str) -> set[tuple[str, str]]:
    before, _, after = text.lower().partition(word.lower())
    return {("before", ["", *regex.findall(r"\w+", before)][-1]), ("after", [*regex.findall(r"\w+", after), ""][0])}


def once(word: str, *texts: str) -> bool:
    return all(text.count(word) == 1 and regex.search(rf"\b{word}\b", text) for text in texts)


def shared_words(pairs: list[Pair], plain: list[str], lexicon: Lexicon) -> Iterator[tuple[str, Pair, Pair]]:
    """A source, a word of it with its translation, and the two translations that both have that word once."""
    for (source, reference), translation in dict(zip(pairs, plain, strict=True)).items():
        numbers = [(number, number) for number in regex.findall(r"(?<!\S)\d+(?= )", source)]
        for word, other in lexicon.shared(source, reference) + numbers:
            if once(word, source) and once(other, reference, translation):
                yield source, (word, other), (reference, translation)


def report(title: str, results: list[bool]) -> None:
    print(f"{title}: {sum(results)} of {len(results)}, {100 * sum(results) / len(results):.1f}%")


def measure(training: list[Pair], pairs: list[Pair]) -> None:
    model, lexicon = load(MODEL, device="cpu"), Lexicon.of(training)
    sources, references = map(list, zip(*pairs, strict=True))
    translate(model, sources[:50])
    start, plain = time.process_time(), translate(model, sources)
    print(f"BLEU {corpus_bleu(plain, [references]).score:.2f} in {time.process_time() - start:.1f} s of CPU time")

    shared = [*shared_words(pairs, plain, lexicon)]
    spans = {kind: cycle(texts) for kind, texts in SPANS.items()}
    slots = [each for each in shared if each[1][0] in lexicon.names or each[1][0].isdecimal()]
    chosen = [next(spans["number" if word.isdecimal() else "name"]) for _, (word, _), _ in slots]
    outputs = translate(model, [each[0].replace(each[1][0], span) for each, span in zip(slots, chosen, strict=True)])
    results = [
        output.count(span) == 1 and any(neighbours(output, span) & neighbours(text, other) for text in right)
        for (_, (_, other), right), span, output in zip(slots, chosen, outputs, strict=True)
    ]
    report("Spans in their place", results)

    marked = [*zip(shared[::3], cycle(MARKUP))]
    outputs = translate(model, [source.replace(word, word.join(pair)) for (source, (word, _), _), pair in marked])
    results = [
        bool(regex.search(rf"{regex.escape(opening)}{other}('\w+)?{regex.escape(closing)}", output))
        for ((_, (_, other), _), (opening, closing)), output in zip(marked, outputs, strict=True)
    ]
    report("Markup around its word", results)

    named = [*zip((source for source, (word, _), _ in slots if word == "Tom"), cycle(NAMES))]
    outputs = translate(model, [source.replace("Tom", name) for source, name in named])
    report("Names kept", [name in output for (_, name), output in zip(named, outputs, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--split", choices=["validation", "test"], default="validation")
    arguments = parser.parse_args()
    logging.getLogger("hf_vanilla_transformer").setLevel(logging.ERROR)
    training, validation, test = splits(arguments.data)
    measure(training.at_most(20_000).pairs(), (test if arguments.split == "test" else validation).pairs())


if __name__ == "__main__":
    main()
