"""A classifier: the encoder, one vector pooled from its states, and a linear layer."""

import copy
import os
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import SequenceClassifierOutput
from transformers.utils import can_return_tuple

from ..fields import is_fitted, is_multi_label
from ..paper.masks import as_attention_mask, padding_mask
from .configuration import VanillaTransformerConfig
from .encoder_decoder import HeadMask
from .frozen import Familiarity, NgramWeights, layer_means
from .losses import ItemCount, binary_cross_entropy, cross_entropy, squared_error
from .modeling import AttentionGetters, VanillaTransformerModel
from .pretrained import VanillaTransformerPreTrainedModel


def pool(states: Tensor, is_token: Tensor, pooling: str) -> Tensor:
    """(batch, length, d_model) → (batch, d_model), over the positions where `is_token` (batch, length) is True.

    A row that is all padding gives zeros.
    """
    if pooling == "max":
        highest = states.masked_fill(~is_token[..., None], torch.finfo(states.dtype).min).amax(dim=1)
        return highest.masked_fill(~is_token.any(dim=1, keepdim=True), 0)
    if pooling == "first":
        is_token = is_token & (is_token.cumsum(dim=1) == 1)
    elif pooling == "last":
        is_token = is_token & (is_token.cumsum(dim=1) == is_token.sum(dim=1, keepdim=True))
    shares = is_token / is_token.sum(dim=1, keepdim=True).clamp(min=1)
    return (states * shares[..., None].to(states.dtype)).sum(dim=1)


@dataclass
class ClassifierOutput(SequenceClassifierOutput):
    """familiarity: (batch,), for a fitted head. From 0, for a text that is nothing like the training texts, to 1."""

    familiarity: Tensor | None = None


class VanillaTransformerForSequenceClassification(AttentionGetters, VanillaTransformerPreTrainedModel):
    """Single-label or multi-label classification, or regression. It loads a translator's encoder too."""

    _keys_to_ignore_on_load_unexpected = [r"(^|\.)decoder\.", r"^lm_head\."]  # noqa: RUF012

    def __init__(self, config: VanillaTransformerConfig) -> None:
        if config.decoder_layers:
            config = self._without_decoder(config)
        super().__init__(config)
        self.model = VanillaTransformerModel(config)
        self.pooler: nn.Module = nn.Identity()
        if name := config.classifier_activation:  # BERT and its kin have a hidden layer here.
            activation = nn.Tanh() if name == "tanh" else nn.ReLU()
            self.pooler = nn.Sequential(
                nn.Linear(config.d_model, config.d_model), activation, nn.Dropout(config.dropout)
            )
        layers = config.encoder_layers + 1 if is_fitted(config) else 1
        self.classifier = nn.Linear(layers * config.d_model, config.num_labels or 0)
        if config.ngrams is not None:
            self.ngrams = NgramWeights(config.ngrams, config.num_labels or 0)
            self.familiarity = Familiarity(layers, config.d_model, config.prototypes)
        self.post_init()

    @staticmethod
    def _without_decoder(config: VanillaTransformerConfig) -> VanillaTransformerConfig:
        """A copy, because the caller may still build a translator from the original."""
        config = copy.deepcopy(config)
        config.decoder_layers, config.decoder_vocab_size, config.decoder_d_ff = 0, None, None
        config.decoder_start_token_id = config.languages = config.source_style = None
        getattr(config, "auto_map", {}).pop("AutoModelForSeq2SeqLM", None)
        vars(config).pop("custom_pipelines", None)
        for name in ("bos_token_id", "eos_token_id"):
            if isinstance(token_id := getattr(config, name), int) and token_id >= config.vocab_size:
                setattr(config, name, None)  # It belonged to the target vocabulary.
        return config

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        num_items_in_batch: ItemCount = None,
        token_type_ids: Tensor | None = None,
        head_mask: HeadMask = None,
        **kwargs: Any,
    ) -> ClassifierOutput:
        """Returns raw logits of shape (batch, num_labels), and the loss if there are labels."""
        keeps_states = self.model.encoder.is_on("output_hidden_states", kwargs.pop("output_hidden_states", None))
        spelt_ids = input_ids
        if is_fitted(self.config) and inputs_embeds is not None:  # Given both, it takes only the n-grams from the ids.
            input_ids = None
        if self.config.fixed_length is not None:
            tokens = self.model.encoder.look_up(input_ids, inputs_embeds)
            inputs_embeds = self._padded_in_plain_sight(tokens, padding_mask(attention_mask), self.config.fixed_length)
            input_ids = attention_mask = None
        encoded = self.model(
            input_ids,
            attention_mask,
            inputs_embeds=inputs_embeds,
            token_type_ids=token_type_ids,
            head_mask=head_mask,
            output_hidden_states=keeps_states or is_fitted(self.config),
            return_dict=True,
            **kwargs,
        )
        states = encoded.last_hidden_state
        mask = as_attention_mask(attention_mask)
        # A position is real if some query may see it.
        is_token = states.new_ones(states.shape[:2], dtype=torch.bool) if mask is None else mask.any(dim=2).any(dim=1)
        if is_fitted(self.config):
            logits, familiarity = self._fitted_logits(encoded.hidden_states, spelt_ids, is_token)
        else:
            pooled = self.pooler(pool(states, is_token, self.config.classifier_pooling))
            logits, familiarity = self.classifier(pooled), None
        return ClassifierOutput(
            loss=None if labels is None else self._loss(logits, labels, num_items_in_batch),
            logits=logits,
            hidden_states=encoded.hidden_states if keeps_states else None,
            attentions=encoded.attentions,
            familiarity=familiarity,
        )

    def _fitted_logits(self, layers: tuple[Tensor, ...], ids: Tensor | None, is_token: Tensor) -> tuple[Tensor, Tensor]:
        if ids is None:
            raise ValueError("This classifier also weighs the tokens themselves. Pass input_ids with inputs_embeds.")
        means = layer_means(layers, is_token)
        logits = self.classifier(means.flatten(1)) + self.ngrams(ids, is_token).sum(dim=1)
        return self.familiarity(means, is_token.sum(dim=1), logits, is_multi_label(self.config))

    def save_pretrained(self, save_directory: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        """A frozen encoder's weights were rounded to half precision, so they are stored that way at no loss."""
        if is_fitted(self.config) and kwargs.get("state_dict") is None:
            kwargs["state_dict"] = {
                name: half
                if tensor.dtype == torch.float32 and (half := tensor.half()).float().equal(tensor)
                else tensor
                for name, tensor in self.state_dict().items()
            }
        super().save_pretrained(save_directory, *args, **kwargs)

    def _padded_in_plain_sight(self, tokens: Tensor, is_token: Tensor | None, fixed: int) -> Tensor:
        """Pad to `fixed_length` and use no mask, for a converted classifier that was trained that way."""
        if is_token is not None:  # Its padding was always on the right.
            order = is_token.logical_not().int().argsort(dim=1, stable=True)
            tokens = tokens.gather(1, order[..., None].expand_as(tokens))
        length = tokens.shape[1]
        if length > fixed:
            raise ValueError(f"The text has {length} tokens, but fixed_length is {fixed}.")
        positions = torch.arange(fixed, device=tokens.device)
        padding = self.get_input_embeddings()(torch.full_like(positions, self.config.pad_token_id or 0))
        # Indexing rather than joining, so that a traced graph serves every length.
        return torch.where((positions < length)[:, None], tokens[:, positions.clamp(max=length - 1)], padding)

    def _loss(self, logits: Tensor, labels: Tensor, item_count: ItemCount) -> Tensor:
        config = self.config
        if config.problem_type is None:  # Saved, so that the pipeline later picks softmax, sigmoid or neither.
            if config.num_labels == 1:
                config.problem_type = "regression"
            elif labels.shape == logits.shape:
                config.problem_type = "multi_label_classification"
            else:
                config.problem_type = "single_label_classification"
        if config.problem_type == "regression":
            return squared_error(logits, labels, item_count)
        if config.problem_type == "multi_label_classification":
            return binary_cross_entropy(logits, labels, self.label_smoothing, item_count)
        if labels.is_floating_point() or labels.numel() != len(logits):
            raise ValueError(
                f"Single-label classification needs {len(logits)} whole class numbers, not {labels.dtype} of shape "
                f"{tuple(labels.shape)}. For another task, set problem_type and num_labels."
            )
        return cross_entropy(logits, labels, self.label_smoothing, item_count, "the label set")


Classifier = VanillaTransformerForSequenceClassification
