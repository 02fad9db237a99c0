"""Removes heads in order of importance and scores what is left, as Michel, Levy and Neubig (2019) do.

    python scripts/measure_heads.py MODEL VALIDATION_FILE TEST_FILE [--rows N] [--label-map FILE] [--plot PICTURE]

Heads are ranked on the first file and scored on the second: a translator by greedy BLEU, a classifier by accuracy.
For the shipped translator, give Tatoeba's deu-eng.zip in place of both files.
"""

import argparse
import random
from functools import partial
from pathlib import Path
from statistics import mean

import sacrebleu
import torch
from matplotlib.figure import Figure
from measure_text_layer import splits
from pandas import DataFrame

from hf_vanilla_transformer import Columns, heads, load, read_examples

MASKS = {"encoder": "head_mask", "decoder": "decoder_head_mask", "cross": "cross_attn_head_mask"}
Head = tuple[str, int, int]


def tatoeba_splits(archive: str) -> list[DataFrame]:
    """The validation and test rows of model_cards/tatoeba-de-en, drawn as they were for its training."""
    return [DataFrame(split.pairs(), columns=["source", "target"]) for split in splits(Path(archive).parents[1])[1:]]


class Experiment:
    def __init__(self, folder: str, files: list[str], label_map: str | None, most: int | None) -> None:
        self.loaded = load(folder, device="cpu")
        self.model, self.translates = self.loaded.model, self.loaded.task == "translation"
        columns = Columns(label_map=label_map, text_columns=(self.model.config.column_names or {}).get("text", ()))
        if len(files) == 1:
            tables = tatoeba_splits(*files)
        else:
            tables = [read_examples(self.loaded.task, file, columns).table.to_pandas() for file in files]
        validation, test = (table.sample(most, random_state=0) if most else table for table in tables)
        self.effects = heads(self.loaded, validation)
        self.heads = [(each.kind, each.layer, each.head) for each in reversed(self.effects.heads)]  # The least first.
        self.validation, self.test = (self.batches(table.values.tolist()) for table in (validation, test))
        self.scores: dict[frozenset[Head], float] = {}

    def batches(self, rows: list[list[str]]) -> list[tuple[dict, list[str]]]:
        rows.sort(key=lambda row: len(row[0]))
        parts = [zip(*rows[start : start + 64], strict=True) for start in range(0, len(rows), 64)]
        encode = partial(self.loaded.tokenizer, padding=True, return_tensors="pt")
        return [(encode(list(texts)), list(gold)) for texts, gold in parts]

    def masks(self, off: list[Head]) -> dict[str, torch.Tensor]:
        masks = self.effects.masks(0)
        for kind, layer, head in off:
            masks[MASKS[kind]][layer, head] = 0
        return masks

    @torch.no_grad()
    def score(self, off: list[Head]) -> float:
        if frozenset(off) not in self.scores:
            answers, gold = [], [text for _, texts in self.test for text in texts]
            for inputs, _ in self.test:
                if self.translates:
                    limit = inputs["input_ids"].shape[1] + 5  # A damaged model may never stop.
                    ids = self.model.generate(**inputs, **self.masks(off), num_beams=1, max_new_tokens=limit)
                    answers += self.loaded.tokenizer.batch_decode(ids, skip_special_tokens=True)
                else:
                    numbers = self.model(**inputs, **self.masks(off)).logits.argmax(dim=1).tolist()
                    answers += [self.model.config.id2label[number] for number in numbers]
            accuracy = 100 * mean(map(str.__eq__, answers, gold))
            self.scores[frozenset(off)] = sacrebleu.corpus_bleu(answers, [gold]).score if self.translates else accuracy
        return self.scores[frozenset(off)]

    def gradient_order(self, step: int) -> list[Head]:
        """The paper's order: the mean of |∂loss/∂mask| over examples, normalised by layer, and anew after each step."""
        off: list[Head] = []
        self.model.requires_grad_(False)
        while len(off) < len(self.heads):
            totals = {name: torch.zeros_like(mask) for name, mask in self.masks(off).items()}
            for inputs, gold in self.validation:
                # Each example has its own copy of the masks, and so its own gradient.
                own = {
                    name: mask[:, None].repeat(1, len(gold), 1).requires_grad_()
                    for name, mask in self.masks(off).items()
                }
                labels = self.labels(gold)
                logits = self.model(**inputs, **own, labels=labels).logits
                torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), reduction="sum").backward()
                for name, mask in own.items():
                    totals[name] += mask.grad.abs().sum(dim=1)
            kept = self.masks(off)
            shares = {name: torch.nn.functional.normalize(total * kept[name], dim=1) for name, total in totals.items()}
            left = [head for head in self.heads if head not in off]
            off += sorted(left, key=lambda head: shares[MASKS[head[0]]][head[1:]])[:step]
        return off

    def labels(self, gold: list[str]) -> torch.Tensor:
        if not self.translates:
            return torch.tensor([self.model.config.label2id[label] for label in gold])
        batch = self.loaded.tokenizer(text_target=gold, padding=True, return_tensors="pt")
        return batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "--label-map", "--plot"):
        parser.add_argument(name)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rows", type=int, help="use only a sample of each file")
    arguments = parser.parse_args()
    run = Experiment(arguments.model, arguments.files, arguments.label_map, arguments.rows)
    print(f"Loss {run.effects.loss:.3f} on {run.effects.rows} rows.", *run.effects.heads, sep="\n", flush=True)

    total, step = len(run.heads), max(1, len(run.heads) // 8)
    counts = range(0, total - step + 1, step)
    shuffled = [random.Random(seed).sample(run.heads, total) for seed in range(3)]
    orders = {
        "By `heads`": [run.heads],
        "By gradient, as in the paper": [run.gradient_order(step)],
        "At random": shuffled,
    }
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    print("Heads off", *counts, sep="\t")
    for name, draws in orders.items():
        scores = [mean(run.score(order[:count]) for order in draws) for count in counts]
        print(name, *(f"{score:.1f}" for score in scores), sep="\t", flush=True)
        left.plot([100 * count / total for count in counts], scores, "o-", label=name.replace("`", ""))

    for kind, colour in zip(MASKS if run.translates else (), ("C3", "C4", "C5"), strict=False):
        own = [head for head in run.heads if head[0] == kind]
        scores = [run.score(own[: len(own) * quarters // 4]) for quarters in range(5)]
        print(f"Only {kind} heads off, by quarters", *(f"{score:.1f}" for score in scores), sep="\t", flush=True)
        right.plot(range(0, 101, 25), scores, "o-", color=colour, label=kind.capitalize())
        layers = [[head for head in own if head[1] == layer] for layer in sorted({head[1] for head in own})]
        print(f"One {kind} layer cut to its best head", *(f"{run.score(each[:-1]):.1f}" for each in layers), sep="\t")
    if arguments.plot:
        left.set(xlabel="Heads switched off, %", ylabel="BLEU" if run.translates else "Accuracy", ylim=(0, None))
        right.set(xlabel="Heads of one kind switched off, %")
        left.legend()
        right.legend()
        figure.savefig(arguments.plot, dpi=110)


if __name__ == "__main__":
    main()
