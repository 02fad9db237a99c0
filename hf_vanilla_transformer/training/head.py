"""Fits a classifier's head on a frozen encoder. Cross-validation scores and calibrates it, and it learns every row."""

import copy
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import f1_score
from torch import Tensor

from ..batching import Sources
from ..data.batches import fitted_ids, label_tensor
from ..data.examples import Examples
from ..data.selection import clean_texts
from ..data.splits import Split, assign_folds, input_hashes
from ..errors import UserError
from ..evaluation.baselines import cross_validated_baselines
from ..evaluation.class_scores import check_test_labels, score_logits
from ..fields import as_probabilities, token_limit
from ..inference.classify import logits_of
from ..model.classifier import Classifier
from ..model.frozen import doubted
from ..storage.loaded_model import LoadedModel
from ..storage.seen_rows import SeenRows
from ..text.tokenizer import without_identifiers
from .checkpoints import Record, validation_score
from .classes import Classes
from .classification import BALANCE_POWERS
from .familiarity import fit_familiarity, keyboard_mashes
from .features import common_ngrams, encode, ngram_features, principal_components
from .progress import log
from .regression import BIAS, Features, Targets, blend, discriminate, held_out_logits, regress

FOLDS = 5
LAST_LAYER, ALL_LAYERS = -1, 0


@dataclass(frozen=True)
class Member:
    """One of the linear classifiers that are blended."""

    first_layer: int
    spelling: float  # The length of the n-gram features, where that of the layers' is 1.
    strength: float
    solver: Callable[[Features, Targets], Tensor] = regress


# The last layer suits fine distinctions of meaning. The earlier ones and the n-grams know tone and spelling.
MEMBERS = (Member(LAST_LAYER, 0.0, 10), Member(ALL_LAYERS, 0.5, 3.5), Member(LAST_LAYER, 0.0, 10, discriminate))


class HeadFitting:
    def __init__(self, encoder: LoadedModel, examples: Sequence[Examples], record: Record) -> None:
        """examples: those for training, and any for validation."""
        self.encoder, self.record, self.examples = encoder, record, examples[0]
        self.classes, self.hashes = Classes(Split.whole(self.examples)), input_hashes(self.examples)
        self.classes.check(record.settings.balance)
        if len(np.unique(self.hashes)) < FOLDS:
            raise UserError(f"{self.examples.name} needs at least {FOLDS} different texts. Label more rows.")
        self.folds = assign_folds(self.examples, self.hashes, FOLDS)
        self.validation = self._unseen_part(examples[1]) if len(examples) > 1 else None
        record.summary += [*(each.summary() for each in examples), self.classes.describe()]

    def _unseen_part(self, valid: Examples) -> Split:
        check_test_labels(valid, self.classes.names, self.examples.multi_label)
        return Split(valid, np.flatnonzero(~np.isin(input_hashes(valid), self.hashes)))

    @torch.no_grad()
    def fit(self) -> tuple[LoadedModel, SeenRows]:
        """The scores go in the record."""
        record, whole, started = self.record, Split.whole(self.examples), time.monotonic()
        texts, labels = [*map(clean_texts, whole.inputs())], whole.label_sets()
        # In an order of their own, so that sorting the sheet changes nothing.
        order = sorted(range(len(texts)), key=lambda row: (self.hashes[row], texts[row], sorted(labels[row])))
        texts, labels = [texts[row] for row in order], [labels[row] for row in order]
        hashes, firsts = np.unique(self.hashes[order], return_index=True)

        # A class's name is one more example of it. Every fold learns those, and none is scored on them.
        named = self._telling_names()
        sources = self._tokenize([*texts, *named.values()], reports=True)
        folds, is_text = np.append(self.folds[order], [-1] * len(named)).astype(int), np.arange(len(texts))
        targets = self._targets([*labels, *([name] for name in named)])

        log("Reading the texts.")
        mashes = self._tokenize(keyboard_mashes())
        means, mash_means = encode(self.encoder, [*sources, *mashes]).split([len(sources), len(mashes)])
        log(f"Cross-validating in {FOLDS} folds.")
        lengths, classes = torch.tensor([*map(len, sources[: len(texts)])]), targets.flags.argmax(dim=1).numpy()
        familiarity, known = fit_familiarity(means[: len(texts)], lengths, classes, folds[is_text], firsts, mash_means)
        rows = common_ngrams(self._tokenize([without_identifiers(texts[row]) for row in firsts]))
        ngrams, factors = ngram_features(sources, rows)
        components = {
            first: principal_components(means, familiarity, slice(first, None)) for first in (LAST_LAYER, ALL_LAYERS)
        }
        chosen = [each for each in MEMBERS if each.solver is regress or not targets.multi_label]
        members = [
            Features(
                components[each.first_layer][0],
                ngrams * each.spelling if each.spelling else ngrams[:, :0],
                each.strength,
                each.solver,
            )
            for each in chosen
        ]
        held_out, scored = held_out_logits(members, targets, folds)[is_text], targets[is_text]
        shares = blend(held_out, scored)
        offsets = scored.prior() + self._balancing(scored.prior() + held_out @ shares, scored)

        # All of this is linear, so it folds into one linear layer and one table.
        model = self._classifier(len(factors), len(familiarity.prototypes))
        model.familiarity, model.ngrams.rows = familiarity, rows
        weight, table, bias = torch.zeros(means[0].numel(), len(offsets)), model.ngrams.table.weight, offsets.clone()
        for member, features, share in zip(chosen, members, shares, strict=True):
            for_dense, for_sparse, for_bias = features.split(share * member.solver(features, targets))
            weight += components[member.first_layer][1] @ for_dense
            bias += BIAS * for_bias[0]
            if member.spelling:
                table[1:] += member.spelling * factors[:, None] * for_sparse
        model.classifier.weight.copy_(weight.T)
        model.classifier.bias.copy_(bias - familiarity.mean.flatten() @ weight)
        loaded = LoadedModel("classification", model.to(self.encoder.model.device).eval(), self.encoder.tokenizer)

        def as_logits(by_member: Tensor) -> Tensor:
            return doubted(offsets + by_member @ shares, known, scored.multi_label)

        with_half = as_logits(held_out_logits(members, targets, folds, unused=FOLDS // 2)[is_text])
        record.half_score = validation_score(score_logits(model.config, with_half, labels).scores)
        self._score(loaded, as_logits(held_out), labels)
        record.seconds = time.monotonic() - started
        return loaded, SeenRows(hashes, hashes, as_probabilities(model.config, as_logits(held_out))[firsts].numpy())

    def _telling_names(self) -> dict[str, str]:
        """Each class's name as a text, unless the names are codes."""
        texts = {name: name.replace("_", " ").lower() for name in self.classes.names if name not in self.classes.strays}
        are_words = all(re.search(r"[^\W\d]{2}", text) for text in texts.values())
        return texts if are_words and not self.examples.multi_label else {}

    def _tokenize(self, texts: list, reports: bool = False) -> Sources:
        limit, sources, cut = token_limit(self.encoder.config), list[Sequence[int]](), 0
        for start in range(0, len(texts), 4096):
            ids, is_cut = fitted_ids(self.encoder.tokenizer, texts[start : start + 4096], limit)
            sources, cut = [*sources, *ids], cut + int(is_cut.sum())
        if cut and reports:
            self._note(f"Shortened {cut:,} longer than {limit:,} tokens.")
        return sources

    def _note(self, line: str) -> None:
        log(line)
        self.record.summary.append(line)

    def _targets(self, labels: Sequence[Sequence[str]]) -> Targets:
        return Targets(label_tensor(labels, self.classes.names, multi_label=True), self.examples.multi_label)

    def _balancing(self, logits: Tensor, targets: Targets) -> Tensor:
        """Offsets that favour rare classes (Menon et al., 2021), as far as macro-F1 gains more than accuracy loses."""
        is_demanded = (self.record.options or {}).get("balance")
        if not (self.classes.are_lopsided if is_demanded is None else is_demanded):
            return torch.zeros(logits.shape[1])
        log_shares = torch.tensor(self.classes.shares(with_strays=bool(is_demanded))).log()
        offsets, truth = log_shares.mean() - log_shares, targets.flags.argmax(dim=1)

        def merit(power: float) -> float:
            chosen = (logits + power * offsets).argmax(dim=1)
            return f1_score(truth, chosen, average="macro") + f1_score(truth, chosen, average="micro")

        self.record.balance_power = max(BALANCE_POWERS if is_demanded else (0.0, *BALANCE_POWERS), key=merit)
        return self.record.balance_power * offsets

    def _classifier(self, ngrams: int, prototypes: int) -> Classifier:
        """With the encoder, and a head of zeros."""
        config = copy.deepcopy(self.encoder.config)
        self.classes.write_to(config)
        config.ngrams, config.prototypes, config.column_names = ngrams, prototypes, self.examples.column_names or None
        config.classifier_pooling, config.classifier_activation = "mean", None
        with torch.device("meta"):
            model = Classifier(config)
        for part in (model.classifier, model.ngrams):
            for weight in part.to_empty(device="cpu").parameters():
                weight.zero_()
        model.model.encoder.load_state_dict(self.encoder.model.encoder.state_dict(), assign=True)
        return model

    def _score(self, loaded: LoadedModel, held_out: Tensor, labels: Sequence[Sequence[str]]) -> None:
        record, config = self.record, loaded.config
        record.scores = record.fold_scores = score_logits(config, held_out, labels).scores
        record.scored_rows = len(np.unique(self.hashes))
        if threshold := record.scores.get("threshold"):
            config.threshold = threshold
        log("Fitting the baselines.")
        record.baselines = cross_validated_baselines(self.examples, self.folds, self.classes.names)
        if (split := self.validation) is None:
            return
        learnt = len(split.examples.table) - len(split.rows)
        self._note(
            f"Validation rows: {len(split.rows):,}"
            + (f"; left out {learnt:,} that the model is trained on." if learnt else ".")
        )
        if len(split.rows):
            logits = logits_of(loaded, split.inputs())[0]
            record.scores = score_logits(config, logits, split.label_sets(), threshold).scores
