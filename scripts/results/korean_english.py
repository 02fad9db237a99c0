"""Trains the shipped Korean↔English translator, and scores it in both directions. A stopped run goes on where it was.

DATA holds tatoeba/kor.txt, tatoeba/deu-eng.zip and korean_english/*.tsv.gz.
"""

import argparse
import gzip
import hashlib
import re
from pathlib import Path

import hf_vanilla_transformer
from hf_vanilla_transformer import Columns, Examples, evaluate, read_examples, train
from hf_vanilla_transformer.data.splits import Split, split_rows
from hf_vanilla_transformer.evaluation.metrics import describe

Pairs = list[tuple[str, str]]  # Korean first.

SAMPLES = Path(hf_vanilla_transformer.__file__).with_name("samples")
# A language model's Korean for 29,500 of Tatoeba's English sentences, each after the start of that sentence's SHA-256.
MODEL_TRANSLATED = Path(__file__).with_name("model_translated.tsv.gz")
FIRST_TRANSLATED = 17_500  # The others have rarer words, and join in the third phase.
# By a language model too: sentences on a textbook's topics, and the phrases that people try first and no corpus has.
MODEL_WRITTEN, PHRASES = (Path(__file__).with_name(name) for name in ("model_written.tsv.gz", "phrases.csv"))
TATOEBA, NAMED = (
    Columns(source_column=2, target_column=1, header=False),
    Columns(source_column="ko", target_column="en"),
)
PHASES = "-mixed", "-everyday", "-wider", ""
TEST_SEED, VALIDATION_SEED = 1, 2
MOST_WORDS = 9  # In a pair that is not everyday speech. Longer ones cost more time than they teach.
SETTINGS = {"optimizer": "muon", "weight_decay": 0.1, "batch_tokens": 2048, "precision": "fp32", "resume": True}


def read(path: Path, columns: Columns = NAMED) -> Pairs:
    return list(Split.whole(read_examples("translation", path, columns)).pairs())


def split(examples: Examples, seed: int) -> list[Pairs]:
    return [list(Split(examples, rows).pairs()) for rows in split_rows(examples, seed)]


def model_translated(data: Path) -> Pairs:
    sentences = {english for _, english in read(data / "tatoeba" / "deu-eng.zip", TATOEBA)}
    by_hash = {hashlib.sha256(sentence.encode()).hexdigest()[:12]: sentence for sentence in sentences}
    rows = (line.split("\t") for line in gzip.decompress(MODEL_TRANSLATED.read_bytes()).decode().splitlines())
    return [(korean, by_hash[key]) for key, korean in rows if key in by_hash]


def without(pairs: Pairs, held_out: Pairs) -> Pairs:
    """Those that share no sentence with a held-out pair, whatever its case, spaces and punctuation."""

    def letters(sentence: str) -> str:
        return re.sub(r"\W", "", sentence.lower())

    taken = {letters(sentence) for pair in held_out for sentence in pair}
    return [pair for pair in dict.fromkeys(pairs) if taken.isdisjoint(map(letters, pair))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    data = arguments.data
    first, second, third, last = (arguments.out / f"korean-english{phase}" for phase in PHASES)

    def corpora(*names: str) -> Pairs:
        return [pair for name in names for pair in read(data / "korean_english" / f"{name}.tsv.gz")]

    rest, test = split(read_examples("translation", data / "tatoeba" / "kor.txt", TATOEBA), TEST_SEED)
    tatoeba, valid = split(read_examples("translation", rest), VALIDATION_SEED)
    tests = {"Tatoeba": test, "pairs-test.csv": read(SAMPLES / "pairs-test.csv")}
    held_out = [pair for pairs in (valid, *tests.values()) for pair in pairs]
    translated = model_translated(data)
    everyday = [*tatoeba, *corpora("talpco"), *translated[:FIRST_TRANSLATED], *read(SAMPLES / "pairs.csv")]
    everyday = without(everyday, held_out)
    general = [pair for pair in corpora("krdict", "cataclysm", "gnome_help") if len(pair[1].split()) <= MOST_WORDS]
    general = without(general + corpora("korsts"), held_out)

    both = {"valid": valid, "languages": ("ko", "en"), "both_directions": True, **SETTINGS}
    train("translation", everyday + general, first, epochs=5, **both)
    train("translation", everyday, second, init_from=first, epochs=13, learning_rate=0.0035, piece_sharing=True, **both)
    # `train` stops validating on any of these, but a test sentence must stay out.
    phrases = without(read(PHRASES), [pair for pairs in tests.values() for pair in pairs])
    phrases += [(korean.rstrip(".!"), english.rstrip(".!")) for korean, english in phrases if korean[-1] in ".!"]
    wider = without([*everyday, *translated, *read(MODEL_WRITTEN)], held_out) + 5 * phrases
    train("translation", wider, third, init_from=second, epochs=6, learning_rate=0.003, piece_sharing=True, **both)
    natural = wider + 2 * without(tatoeba, held_out)  # People's own Korean counts three times.
    train("translation", natural, last, init_from=third, epochs=3, learning_rate=0.002, piece_sharing=True, **both)
    for name, pairs in tests.items():
        print(f"{name}, {len(pairs)} pairs, into English:", describe(evaluate(last, pairs)))
        print(f"{name}, into Korean:", describe(evaluate(last, [pair[::-1] for pair in pairs])))


if __name__ == "__main__":
    main()
