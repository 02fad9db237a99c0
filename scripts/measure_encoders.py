"""Converts published encoders from the Hub, and prints how far their outputs are from those of transformers."""

import argparse
import tempfile

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from hf_vanilla_transformer import convert_checkpoint, load

MODELS = (
    "google-bert/bert-base-cased",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
)
TEXTS = ["A gripping film, though  far too long!", "연기는 좋았는데 너무 지루했다 😴", "Café?"]


@torch.no_grad()
def measure(name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        ours = load(convert_checkpoint(name, folder), device="cpu")
        theirs = (AutoModelForSequenceClassification if ours.has_head else AutoModel).from_pretrained(name)
        tokenizer, states, logits = AutoTokenizer.from_pretrained(name), [], []
        for texts in ([TEXTS], [TEXTS, TEXTS[::-1]]):  # Alone, and in pairs.
            batches = [each(*texts, padding=True, return_tensors="pt") for each in (ours.tokenizer, tokenizer)]
            torch.testing.assert_close(*map(dict, batches))
            found, expected = (model(**batches[0], output_hidden_states=True) for model in (ours.model, theirs))
            gaps = torch.stack(found.hidden_states) - torch.stack(expected.hidden_states)
            states.append(float(gaps[:, batches[0]["attention_mask"].bool()].abs().max()))
            logits += [float((found.logits - expected.logits).abs().max())] if ours.has_head else []
    return f"states {max(states):.1e}" + (f", logits {max(logits):.1e}" if logits else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    for model_name in parser.parse_args().models:
        print(f"{model_name}: {measure(model_name)}", flush=True)
