"""What transformers needs of every model here: initial weights, tied weights and resizing."""

from collections.abc import Mapping
from typing import Any, cast

from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init

from .configuration import VanillaTransformerConfig


class VanillaTransformerPreTrainedModel(PreTrainedModel):
    config: VanillaTransformerConfig
    config_class = VanillaTransformerConfig
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["EncoderLayer", "DecoderLayer"]  # noqa: RUF012

    def __init__(self, config: VanillaTransformerConfig) -> None:
        # `from_pretrained(**overrides)` sets fields after the config has checked itself.
        config.validate()
        config.is_encoder_decoder = config.decoder_layers > 0
        super().__init__(config)

    def _init_weights(self, module: nn.Module) -> None:
        # `transformers.initialization` leaves loaded weights alone; `torch.nn.init` would overwrite them.
        if isinstance(module, nn.Embedding):
            # Scaled by √d_model, a token then has unit variance, and does not drown its position.
            init.normal_(module.weight, std=self.config.d_model**-0.5)
        elif isinstance(module, nn.Linear):
            init.normal_(module.weight, std=self.config.init_std)
        elif isinstance(module, nn.LayerNorm):
            init.ones_(module.weight)
        if isinstance(module, nn.Linear | nn.LayerNorm) and module.bias is not None:
            init.zeros_(module.bias)

    def get_expanded_tied_weights_keys(self, all_submodels: bool = False) -> dict[str, str]:
        # The stock method drops every tie without `tie_word_embeddings`, the one between the embeddings too.
        if all_submodels:
            return super().get_expanded_tied_weights_keys(all_submodels=True)
        return dict(self._tied_weights_keys or {})

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True, assign: bool = False) -> Any:
        """A saved file holds a tied weight under one of its names. Trainer would report the others as missing."""
        weights = dict(self.named_parameters(remove_duplicate=False))
        given = {id(weights[name]): tensor for name, tensor in state_dict.items() if name in weights}
        tied = {name: given[id(weight)] for name, weight in weights.items() if id(weight) in given}
        return super().load_state_dict(tied | dict(state_dict), strict, assign)

    def resize_token_embeddings(
        self, new_num_tokens: int | None = None, pad_to_multiple_of: int | None = None, mean_resizing: bool = True
    ) -> nn.Embedding:
        """Resize the joint vocabulary, or the source vocabulary if the target has its own."""
        joint = self.config.share_encoder_decoder_embeddings or self.config.decoder_vocab_size is None
        embedding = self._resize_embedding(self.get_encoder(), new_num_tokens, pad_to_multiple_of, mean_resizing)
        self.config.vocab_size = self.vocab_size = embedding.num_embeddings  # The stock method sets both.
        if joint and self.config.decoder_layers:
            self._resize_target(embedding.num_embeddings, None, mean_resizing)
        return embedding

    def resize_decoder_token_embeddings(
        self, new_num_tokens: int | None = None, pad_to_multiple_of: int | None = None, mean_resizing: bool = True
    ) -> nn.Embedding:
        """Resize a separate target vocabulary, with the output projection and its bias."""
        if self.config.share_encoder_decoder_embeddings or not self.config.decoder_layers:
            raise ValueError("This model has no separate target vocabulary. Call resize_token_embeddings instead.")
        self.config.decoder_vocab_size = self.config.target_vocab_size
        return self._resize_target(new_num_tokens, pad_to_multiple_of, mean_resizing)

    def _resize_target(self, size: int | None, multiple_of: int | None, mean_resizing: bool) -> nn.Embedding:
        embedding = self._resize_embedding(self.get_decoder(), size, multiple_of, mean_resizing)
        if self.config.decoder_vocab_size is not None:
            self.config.decoder_vocab_size = embedding.num_embeddings
        if (head := self.get_output_embeddings()) is not None:
            resized = self._get_resized_lm_head(head, embedding.num_embeddings, mean_resizing=mean_resizing)
            self.set_output_embeddings(resized.requires_grad_(head.weight.requires_grad))
        self.tie_weights()
        return embedding

    def _resize_embedding(
        self, stack: PreTrainedModel, size: int | None, multiple_of: int | None, mean_resizing: bool
    ) -> nn.Embedding:
        old = cast(nn.Embedding, stack.get_input_embeddings())
        trainable = old.weight.requires_grad
        resized = self._get_resized_embeddings(old, size, multiple_of, mean_resizing).requires_grad_(trainable)
        stack.set_input_embeddings(resized)
        return resized
