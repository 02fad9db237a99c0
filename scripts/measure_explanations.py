"""Deletes the words that an explanation scores highest, and reports how far the predicted probability falls.

    python scripts/measure_explanations.py MODEL DATA [--text-column C] [--limit 500] [--share 0.2]

A faithful explanation beats deleting random words, and also the longest words, which hold the most tokens.
"""

import argparse
import math
import random
import statistics
from collections import defaultdict

import torch

from hf_vanilla_transformer import Columns, LoadedModel, explain, load
from hf_vanilla_transformer.data.inputs import read_inputs

RANDOM_DRAWS = 10


@torch.no_grad()
def probability(loaded: LoadedModel, words: list[str], label: str) -> float:
    logits = loaded.model(**loaded.tokenizer(" ".join(words), return_tensors="pt").to(loaded.model.device)).logits
    return float(logits[0].softmax(dim=0)[loaded.model.config.label2id[label]])


def falls(loaded: LoadedModel, texts: list[str], share: float) -> dict[str, list[float]]:
    """For each way to choose words, the fall in probability on each text."""
    draw, found = random.Random(0), defaultdict(list)
    for text in texts:
        why = explain(loaded, text, method="both")
        count = math.ceil(share * len(why.words))
        rankings = {name: [scores] for name, scores in why.scores.items()}
        rankings["longest"] = [[len(loaded.tokenizer.tokenize(word)) + draw.random() for word in why.words]]
        rankings["random"] = [[draw.random() for _ in why.words] for _ in range(RANDOM_DRAWS)]
        for name, trials in rankings.items():
            after = []
            for scores in trials:
                kept = sorted(sorted(range(len(scores)), key=scores.__getitem__)[:-count])
                after.append(probability(loaded, [why.words[at] for at in kept], why.label))
            found[name].append(why.probability - statistics.mean(after))
    return found


def with_margin(values: list[float]) -> str:
    """The mean, with its 95% confidence interval."""
    return f"{statistics.mean(values):.3f} ± {1.96 * statistics.stdev(values) / math.sqrt(len(values)):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a single-label classifier")
    parser.add_argument("data", help="a table")
    parser.add_argument("--text-column", default="text")
    parser.add_argument("--limit", type=int, default=500, help="texts drawn from those of three words or more")
    parser.add_argument("--share", type=float, default=0.2, help="of a text's words to delete, rounded up")
    arguments = parser.parse_args()

    rows = read_inputs(arguments.data, Columns(text_columns=[arguments.text_column]))
    texts = [text for text in rows if isinstance(text, str) and len(text.split()) >= 3]
    texts = random.Random(0).sample(texts, min(arguments.limit, len(texts)))
    found = falls(load(arguments.model, "classification"), texts, arguments.share)
    print(f"{len(texts)} texts\ndeleted\tfall in probability\tmore than random")
    for name, values in found.items():
        gains = [value - chance for value, chance in zip(values, found["random"], strict=True)]
        print(name, with_margin(values), with_margin(gains), sep="\t")


if __name__ == "__main__":
    main()
