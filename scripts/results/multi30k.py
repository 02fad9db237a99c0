"""Trains `tiny` thoroughly on tokenised Multi30k English→German, and scores it as Wu et al. (2021) do.

DATA holds multi30k/tok/{train,val,test2016}.{en,de}. A stopped run goes on where it was.
"""

import argparse
from pathlib import Path

from hf_vanilla_transformer import evaluate, train
from hf_vanilla_transformer.evaluation.metrics import describe

BEAMS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    training, valid, test = (
        [arguments.data / "multi30k" / "tok" / f"{split}.{language}" for language in ("en", "de")]
        for split in ("train", "val", "test2016")
    )
    folder = arguments.out / "multi30k-tok"
    train("translation", training, folder, valid=valid, tokenize="none", recipe="thorough", resume=True)
    print("test2016:", describe(evaluate(folder, test, beams=BEAMS, tokenize="none")))


if __name__ == "__main__":
    main()
