"""Takes a classifier to ONNX, and checks the result in onnxruntime."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..batching import padded_ids, without_dropout
from ..errors import UserError, import_extra
from ..fields import is_multi_label, labels_compete, threshold_of, token_limit
from ..storage.cards import write_card
from ..storage.loaded_model import LoadedModel

logger = logging.getLogger(__name__)

MODEL_FILE, INPUTS = "model.onnx", ["input_ids", "attention_mask"]
TOLERANCE = 1e-3  # Of a logit.
SNIPPET = """\
import json
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

model = {folder!r}  # The path to this folder.
config = json.loads(Path(model, "config.json").read_text(encoding="utf-8"))
session = onnxruntime.InferenceSession(Path(model, "model.onnx"))
tokenizer = Tokenizer.from_file(f"{{model}}/tokenizer.json")
tokenizer.encode_special_tokens = {splits}
tokenizer.enable_padding(pad_id={pad_id})
tokenizer.enable_truncation({limit})

rows = tokenizer.encode_batch([{example}])
ids, mask = np.array([[row.ids for row in rows], [row.attention_mask for row in rows]], np.int64)
[logits] = session.run(["logits"], {{"input_ids": ids, "attention_mask": mask}})
{ending}"""
SOFTMAX = """\
probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
print([(config["id2label"][str(row.argmax())], float(row.max())) for row in probabilities])"""
SIGMOID = """\
probabilities = 1 / (1 + np.exp(-logits))
print([[config["id2label"][str(label)] for label in np.flatnonzero(row >= {threshold})] for row in probabilities])"""


class Logits(nn.Module):
    def __init__(self, classifier: nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.classifier(input_ids, attention_mask, output_attentions=False, return_dict=True).logits


def export_onnx(loaded: LoadedModel, folder: Path, name: str) -> None:
    for library in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(library, "onnx", "Exporting to ONNX")
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)  # It misses torchvision.
    config, model = loaded.model.config, Logits(loaded.model)
    shape = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=token_limit(config))}
    with without_dropout(model), warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            model,
            _random_batch(loaded, [3, 2]),
            input_names=INPUTS,
            output_names=["logits"],
            dynamic_shapes=(shape, shape),
            dynamo=True,
            verbose=False,
        )
        for node in program.model.graph.all_nodes():  # They quote the source code, with its paths on this machine.
            node.metadata_props.clear()
        program.save(folder / MODEL_FILE)
        _check(loaded, model, folder / MODEL_FILE)
    loaded.save_tokenizer(folder)
    settings = {key: getattr(config, key) for key in ("id2label", "label2id", "problem_type", "text_pairs")}
    settings |= {"threshold": threshold_of(config)} if is_multi_label(config) else {}
    (folder / "config.json").write_text(json.dumps(settings, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
    _write_card(loaded, folder, name)


def _random_batch(loaded: LoadedModel, lengths: list[int]) -> tuple[Tensor, Tensor]:
    config, random = loaded.model.config, torch.Generator().manual_seed(0)
    rows = [
        torch.randint(config.vocab_size, [min(each, token_limit(config))], generator=random).tolist()
        for each in lengths
    ]
    for row in rows if config.sep_token_id is not None else ():
        row[len(row) // 2] = config.sep_token_id
    return padded_ids(rows, config.pad_token_id, loaded.model.device)


@torch.no_grad()
def _check(loaded: LoadedModel, model: Logits, path: Path) -> None:
    """Compares the logits, on other shapes than the one that was traced."""
    session = import_extra("onnxruntime", "onnx", "Exporting to ONNX").InferenceSession(path)
    errors = []
    for lengths in ([1], [7], [40, 1, 13, 40, 5], [300]):
        batch = _random_batch(loaded, lengths)
        [logits] = session.run(None, {name: each.cpu().numpy() for name, each in zip(INPUTS, batch, strict=True)})
        errors.append((model(*batch).cpu() - torch.from_numpy(logits)).abs().max())
    if not (error := float(torch.stack(errors).max())) <= TOLERANCE:
        raise UserError(f"The ONNX model's logits are {error:.2g} from the model's, so nothing was written.")
    logger.info("In onnxruntime, its logits are within %.1g of the model's.", error)


def _write_card(loaded: LoadedModel, folder: Path, name: str) -> None:
    config = loaded.model.config
    ending = SIGMOID.format(threshold=threshold_of(config)) if is_multi_label(config) else "print(logits)"
    snippet = SNIPPET.format(
        folder=name,
        splits=loaded.tokenizer.split_special_tokens,
        pad_id=config.pad_token_id or 0,
        limit=token_limit(config),
        example='("One text", "The other")' if config.text_pairs else '"Your text"',
        ending=SOFTMAX if labels_compete(config) else ending,
    )
    summary = "A Transformer classifier, exported to ONNX by hf-vanilla-transformer. It needs no PyTorch."
    note = "It needs `pip install onnxruntime tokenizers`. Both inputs are int64, of any batch size and length."
    write_card(folder, name, summary, snippet, [note], pipeline_tag="text-classification")
