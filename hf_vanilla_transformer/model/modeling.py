"""The Transformer of Figure 1, up to the final linear layer."""

from typing import Any

from torch import Tensor, nn
from transformers import EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqModelOutput
from transformers.utils import can_return_tuple

from .attention_getters import AttentionGetters
from .configuration import VanillaTransformerConfig
from .pretrained import VanillaTransformerPreTrainedModel
from .stacks import VanillaDecoder, VanillaEncoder


class VanillaTransformerModel(AttentionGetters, VanillaTransformerPreTrainedModel):
    """Encoder and decoder, with no head. Without decoder inputs it returns the encoder's output."""

    _keys_to_ignore_on_load_unexpected = [r"^lm_head\.", r"^(classifier|pooler)\."]  # noqa: RUF012

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__(config)
        self.encoder = VanillaEncoder(config)
        self.decoder = VanillaDecoder(config) if config.decoder_layers else None
        if self.decoder is not None and config.share_encoder_decoder_embeddings:  # §3.4
            self._tied_weights_keys = {"decoder.embed_tokens.weight": "encoder.embed_tokens.weight"}
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: BaseModelOutput | tuple[Tensor, ...] | None = None,
        cache: EncoderDecoderCache | None = None,
        inputs_embeds: Tensor | None = None,
        decoder_inputs_embeds: Tensor | None = None,
        **kwargs: Any,
    ) -> BaseModelOutput | Seq2SeqModelOutput:
        """Ids are (batch, length). A mask is (batch, length) for padding, or 4-D for any pattern.

        Both stacks take `output_attentions` and `output_hidden_states`; the decoder takes `use_cache`.
        """
        if encoder_outputs is None:
            encoded = self.encoder(input_ids, attention_mask, inputs_embeds, return_dict=True, **kwargs)
        elif isinstance(encoder_outputs, BaseModelOutput):
            encoded = encoder_outputs
        else:
            encoded = BaseModelOutput(last_hidden_state=encoder_outputs[0])

        if decoder_input_ids is None and decoder_inputs_embeds is None:
            self._remember_attentions(encoder=encoded.attentions)
            return encoded
        if self.decoder is None:
            raise ValueError("This model has decoder_layers=0, so it takes no decoder inputs.")

        decoded = self.decoder(
            decoder_input_ids,
            decoder_attention_mask,
            encoder_hidden_states=encoded.last_hidden_state,
            encoder_attention_mask=attention_mask,
            cache=cache,
            inputs_embeds=decoder_inputs_embeds,
            return_dict=True,
            **kwargs,
        )
        self._remember_attentions(
            encoder=encoded.attentions, decoder=decoded.attentions, cross=decoded.cross_attentions
        )
        return Seq2SeqModelOutput(
            last_hidden_state=decoded.last_hidden_state,
            cache=decoded.cache,
            decoder_hidden_states=decoded.hidden_states,
            decoder_attentions=decoded.attentions,
            cross_attentions=decoded.cross_attentions,
            encoder_last_hidden_state=encoded.last_hidden_state,
            encoder_hidden_states=encoded.hidden_states,
            encoder_attentions=encoded.attentions,
        )

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.embed_tokens

    def set_input_embeddings(self, value: Any) -> None:
        self.encoder.embed_tokens = value
        if self.decoder is not None and self.config.share_encoder_decoder_embeddings:
            self.decoder.embed_tokens = value
