"""Trains Tatoeba German→English with the defaults, and scores it beside a translation memory.

DATA holds tatoeba/deu-eng.zip. A stopped run goes on where it was.
"""

import argparse
from pathlib import Path

from datasets import Dataset
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin

from hf_vanilla_transformer import Columns, evaluate, read_examples, train
from hf_vanilla_transformer.data.splits import split_rows
from hf_vanilla_transformer.evaluation.metrics import describe, translation_scores

TEST_SEED = 1


def training_and_test(data: Path) -> list[Dataset]:
    """The test set is 1,000 German sentences with all their translations. `train` holds out 1,000 more."""
    columns = Columns(source_column=2, target_column=1, header=False)
    pairs = read_examples("translation", data / "tatoeba" / "deu-eng.zip", columns)
    return [Dataset(pairs.table.take(rows)) for rows in split_rows(pairs, TEST_SEED)]


def translation_memory(known: Dataset, sources: list[str]) -> list[str]:
    """For each source, the translation of the known sentence that is most like it."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|\S")
    memory = vectorizer.fit_transform(known["source"][:])
    return known[pairwise_distances_argmin(vectorizer.transform(sources), memory, metric="cosine")]["target"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    arguments = parser.parse_args()

    training, test = training_and_test(arguments.data)
    folder = arguments.out / "tatoeba"
    train("translation", training, folder, languages=("de", "en"), resume=True)

    print(f"On {len(test):,} test pairs:", describe(evaluate(folder, test)))
    remembered = translation_memory(training, test["source"][:])
    print("A translation memory:", describe(translation_scores(remembered, [[text] for text in test["target"]])))


if __name__ == "__main__":
    main()
