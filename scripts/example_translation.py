"""Train a translator with the stock Seq2SeqTrainer, score it, and save a folder that pipeline() loads.

Each data set is two UTF-8 text files with one sentence a line: the source, then the target.

    python scripts/example_translation.py --train train.en train.de --test test.en test.de --out en-de
"""

import argparse
import itertools
import sys
from functools import partial
from pathlib import Path

from datasets import Dataset
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments, set_seed

from hf_vanilla_transformer import (
    VanillaTransformerConfig,
    VanillaTransformerForConditionalGeneration,
    compute_metrics,
    fast_kernels,
    train_tokenizer,
)


def read_pairs(paths: list[str]) -> Dataset:
    for path in paths:
        if not Path(path).read_text(encoding="utf-8-sig").strip():
            sys.exit(f"{path} is empty. Check that it was saved or downloaded whole.")
    source, target = (Dataset.from_text(path, encoding="utf-8-sig")["text"][:] for path in paths)
    if len(source) != len(target):
        sys.exit(f"{paths[0]} has {len(source)} lines and {paths[1]} has {len(target)}. They must match line by line.")
    return Dataset.from_dict({"source": source, "target": target})


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    files = ("SOURCE", "TARGET")
    parser.add_argument("--train", nargs=2, metavar=files, required=True)
    parser.add_argument("--valid", nargs=2, metavar=files, help="scored at the end, for choosing settings")
    parser.add_argument("--test", nargs=2, metavar=files, help="scored at the end, for reporting")
    parser.add_argument("--out", required=True, help="the folder for the model and its tokenizer")
    parser.add_argument("--preset", default="tiny", choices=["tiny", "small", "base", "big"])
    parser.add_argument("--vocab-size", type=int, default=6000)
    parser.add_argument("--epochs", type=float, default=6)
    parser.add_argument("--batch-size", type=int, default=128, help="in sentences")
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--warmup-steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    set_seed(args.seed)
    texts = {split: read_pairs(paths) for split in ("train", "valid", "test") if (paths := getattr(args, split))}
    tokenizer = train_tokenizer(itertools.chain(texts["train"]["source"], texts["train"]["target"]), args.vocab_size)
    encoded = {
        split: pairs.map(lambda rows: tokenizer(rows["source"], text_target=rows["target"]), batched=True)
        for split, pairs in texts.items()
    }

    config = VanillaTransformerConfig.from_preset(args.preset, vocab_size=len(tokenizer), label_smoothing=0.1)
    model = VanillaTransformerForConditionalGeneration(config)
    model.generation_config.update(num_beams=4)

    settings = Seq2SeqTrainingArguments(
        args.out,
        num_train_epochs=args.epochs,
        per_device_train_batch_size=args.batch_size,
        per_device_eval_batch_size=32,
        train_sampling_strategy="group_by_length",  # Less padding, so faster steps.
        learning_rate=args.learning_rate,
        warmup_steps=args.warmup_steps,
        adam_beta2=0.98,  # The paper's values (§5.3).
        adam_epsilon=1e-9,
        predict_with_generate=True,
        logging_strategy="epoch",
        save_strategy="no",
        dataloader_pin_memory=False,
        seed=args.seed,
    )
    trainer = Seq2SeqTrainer(
        model,
        settings,
        data_collator=DataCollatorForSeq2Seq(tokenizer),
        train_dataset=encoded.pop("train"),
        processing_class=tokenizer,
        compute_metrics=partial(compute_metrics, tokenizer=tokenizer),
    )
    with fast_kernels(model):  # Optional: the same mathematics, faster on a CPU.
        trainer.train()
    trainer.save_model()
    for split, examples in encoded.items():
        print(f"{split} BLEU: {trainer.predict(examples).metrics['test_bleu']:.2f}")


if __name__ == "__main__":
    main()
