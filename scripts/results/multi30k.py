"""Trains `tiny` for 60 epochs on tokenised Multi30k English→German, and scores it as Wu et al. (2021) do.

DATA holds multi30k/tok/{train,val,test2016}.{en,de}. A stopped run goes on where it was.
"""

import argparse
from pathlib import Path

from hf_vanilla_transformer import evaluate, load, train
from hf_vanilla_transformer.tasks.metrics import describe

SCHEDULE = {"preset": "tiny", "epochs": 60, "batch_tokens": 4096, "learning_rate": 0.004, "warmup_steps": 1500}
REGULARISERS = {"dropout": 0.25, "subword_dropout": 0.1, "token_dropout": 0.05, "robust": False}
BEAMS = 5
LENGTH_PENALTIES = (0.6, 1.0, 1.5, 2.0, 2.5, 3.0)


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
    train("translation", training, folder, valid=valid, resume=True, **SCHEDULE, **REGULARISERS)
    loaded = load(folder)

    def score(name: str, files: list[Path], length_penalty: float) -> float:
        loaded.model.generation_config.length_penalty = length_penalty
        scores = evaluate(loaded, files, beams=BEAMS, tokenize="none")
        print(f"{name}, length penalty {length_penalty}: {describe(scores)}", flush=True)
        return scores["bleu"]

    score("test2016", test, max(LENGTH_PENALTIES, key=lambda penalty: score("Validation", valid, penalty)))


if __name__ == "__main__":
    main()
