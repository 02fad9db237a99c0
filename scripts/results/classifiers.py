"""Trains a classifier on each corpus with the defaults of `train`, and prints its scores.

DATA holds chatbot_ko/{train,val,test}.csv, nsmc/{train,val,test}.txt, banking77/{train,test}.csv and
kote/{val,test}.tsv. A stopped run goes on where it was.
"""

import argparse
import statistics
from pathlib import Path

from hf_vanilla_transformer import Columns, evaluate, train

NSMC_COLUMNS = Columns(text_columns="document", label_map={"0": "negative", "1": "positive"})
KOTE_COLUMNS = Columns(text_columns=[2], label_column=3, label_separator=",", header=False)
CORPORA = {  # The files for training, validation (None: split off) and testing, their columns, and how many seeds.
    "chatbot_ko": ("train.csv", "val.csv", "test.csv", None, 3),
    "nsmc": ("train.txt", "val.txt", "test.txt", NSMC_COLUMNS, 1),
    "banking77": ("train.csv", None, "test.csv", Columns(label_column="category"), 3),
    "kote": ("val.tsv", None, "test.tsv", KOTE_COLUMNS, 3),
}
METHODS = {  # The options that turn each off.
    "sharing": {"piece_sharing": False},
    "adversarial": {"adversarial_norm": 0},
}
ENCODERS = {
    "chatbot_ko": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "banking77": "sentence-transformers/all-MiniLM-L6-v2",
}


def headline(scores: dict) -> float:
    return scores["accuracy"] if "accuracy" in scores else scores["micro_f1"]


def summary(scores: list[float]) -> str:
    return f"{statistics.fmean(scores):.2f}" + (f" ({min(scores):.2f}–{max(scores):.2f})" if len(scores) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--only", nargs="+", choices=CORPORA, default=list(CORPORA))
    parser.add_argument("--seeds", type=int, help="default: 3, and 1 for nsmc")
    parser.add_argument("--without", nargs="+", choices=METHODS, default=[], help="leaves the test sets unscored")
    parser.add_argument("--pretrained", action="store_true", help=f"fine-tune an encoder on {' and '.join(ENCODERS)}")
    arguments = parser.parse_args()
    options = {option: value for method in arguments.without for option, value in METHODS[method].items()}
    variant = [f"no-{method}" for method in arguments.without] + ["pretrained"] * arguments.pretrained

    for name in arguments.only:
        if arguments.pretrained and name not in ENCODERS:
            continue
        *names, columns, seeds = CORPORA[name]
        training, valid, test = (file and arguments.data / name / file for file in names)
        folders, records = [], []
        for seed in range(arguments.seeds or seeds):
            folders.append(arguments.out / "-".join([name, *variant, str(seed)]))
            settings = {"valid": valid, "columns": columns, "seed": seed, "resume": True, **options}
            start = ENCODERS[name] if arguments.pretrained else None
            records.append(train("classification", training, folders[-1], init_from=start, **settings))
        figures = [f"validation {summary([headline(record.scores) for record in records])}"]
        figures.append(f"TF-IDF on those rows {summary([record.baselines['tfidf'] for record in records])}")
        if not options:
            figures.append(f"test {summary([headline(evaluate(folder, test, columns)) for folder in folders])}")
        minutes = statistics.fmean(record.seconds for record in records) / 60
        print(f"{name}: {', '.join(figures)}, {minutes:.1f} minutes a run", flush=True)


if __name__ == "__main__":
    main()
