"""Train a classifier with the stock Trainer, score it, and save a folder that pipeline() loads.

Each data set is a UTF-8 table with a header: comma-separated if its name ends in .csv, and tab-separated otherwise.

    python scripts/example_classification.py --train train.csv --valid val.csv --test test.csv --out emotions
"""

import argparse
import csv
import sys
from pathlib import Path

from datasets import Dataset
from transformers import Trainer, TrainingArguments, set_seed

from hf_vanilla_transformer import (
    VanillaTransformerConfig,
    VanillaTransformerForSequenceClassification,
    compute_metrics,
    fast_kernels,
    train_tokenizer,
)


def read_table(path: str, text_column: str, label_column: str) -> Dataset:
    if len(Path(path).read_text(encoding="utf-8-sig").strip().splitlines()) < 2:
        sys.exit(f"{path} is empty, but for any header. Check that it was saved or downloaded whole.")
    # A quotation mark in a tab-separated file is text. So are "007" and "NA", in any file.
    dialect = {} if path.lower().endswith(".csv") else {"sep": "\t", "quoting": csv.QUOTE_NONE}
    as_text = {text_column: str, label_column: str}
    table = Dataset.from_csv(path, converters=as_text, na_filter=False, index_col=False, **dialect)
    if missing := {text_column, label_column} - {*table.column_names}:
        sys.exit(f"{path} has {table.column_names}, not {sorted(missing)}. Set --text-column and --label-column.")
    labels = [label.strip() for label in table[label_column][:]]
    return Dataset.from_dict({"text": table[text_column][:], "name": labels}).filter(lambda row: row["name"])


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", required=True)
    parser.add_argument("--valid", help="scored at the end, for choosing settings")
    parser.add_argument("--test", help="scored at the end, for reporting")
    parser.add_argument("--text-column", default="text")
    parser.add_argument("--label-column", default="label", help="rows without a label are skipped")
    parser.add_argument("--out", required=True, help="the folder for the model and its tokenizer")
    parser.add_argument("--vocab-size", type=int, default=2000)
    parser.add_argument("--epochs", type=float, default=6)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    parser.add_argument("--dropout", type=float, default=0.3)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    set_seed(args.seed)
    paths = {split: path for split in ("train", "valid", "test") if (path := getattr(args, split))}
    tables = {split: read_table(path, args.text_column, args.label_column) for split, path in paths.items()}
    label2id = {name: number for number, name in enumerate(sorted(tables["train"].unique("name")))}
    if len(label2id) < 2:
        sys.exit(f"{args.train} has only the labels {list(label2id)}. A classifier needs two or more.")
    for split, table in tables.items():
        if unseen := {*table.unique("name")} - {*label2id}:
            sys.exit(f"{paths[split]} has labels that {args.train} lacks: {sorted(unseen)}. Add examples of them.")

    tokenizer = train_tokenizer(tables["train"]["text"], args.vocab_size, max_length=512)
    encoded = {
        split: table.map(lambda row: {**tokenizer(row["text"], truncation=True), "label": label2id[row["name"]]})
        for split, table in tables.items()
    }
    config = VanillaTransformerConfig.from_preset(
        "tiny",
        encoder_layers=2,
        vocab_size=len(tokenizer),
        dropout=args.dropout,
        label_smoothing=0.1,
        label2id=label2id,
        id2label=dict(enumerate(label2id)),
    )
    settings = TrainingArguments(
        args.out,
        num_train_epochs=args.epochs,
        per_device_train_batch_size=args.batch_size,
        per_device_eval_batch_size=args.batch_size,
        learning_rate=args.learning_rate,
        warmup_steps=0.1,  # A fraction is a share of all steps.
        logging_strategy="epoch",
        save_strategy="no",
        dataloader_pin_memory=False,
        seed=args.seed,
    )
    trainer = Trainer(
        VanillaTransformerForSequenceClassification(config),
        settings,
        train_dataset=encoded.pop("train"),
        processing_class=tokenizer,
        compute_metrics=compute_metrics,
    )
    with fast_kernels(trainer.model):  # Optional: the same mathematics, faster on a CPU.
        trainer.train()
    trainer.save_model()
    for split, examples in encoded.items():
        print(f"{split} accuracy: {trainer.predict(examples).metrics['test_accuracy']:.2f}%")


if __name__ == "__main__":
    main()
