"""R-Drop (Liang et al., 2021): each pair is read twice, under different dropout, and the two readings should agree.

For each target token the loss is (CE₁ + CE₂) / 2 + α · (KL(P₁ ‖ P₂) + KL(P₂ ‖ P₁)) / 4: half of their equation 4.
"""

from torch import Tensor, nn
from transformers.modeling_outputs import Seq2SeqLMOutput

from ..fast.chunked_loss import chunked_cross_entropy
from ..model.translator import VanillaTransformerForConditionalGeneration


class RDrop(nn.Module):
    """Stands in for the translator during a training step."""

    def __init__(self, translator: VanillaTransformerForConditionalGeneration) -> None:
        super().__init__()
        self.translator = translator

    def forward(self, alpha: float, loss_only: bool, right_padded: bool, **batch: Tensor) -> Seq2SeqLMOutput:
        if alpha:
            return Seq2SeqLMOutput(self._loss(alpha, **batch))
        return self.translator(**batch, loss_only=loss_only, right_padded=right_padded)

    def _loss(self, alpha: float, labels: Tensor, num_items_in_batch: Tensor, **source: Tensor) -> Tensor:
        translator = self.translator
        inputs = source | {"decoder_input_ids": translator.prepare_decoder_input_ids_from_labels(labels)}
        twice = {name: tensor.repeat_interleave(2, dim=0) for name, tensor in inputs.items()}
        states = translator.model(**twice, use_cache=False, check_ids=False).last_hidden_state
        states = states.unflatten(0, (-1, 2)).transpose(1, 2)  # (batch, length, 2, d_model)
        labels, smoothing = labels[..., None].expand(-1, -1, 2), translator.config.label_smoothing
        return chunked_cross_entropy(states, translator.lm_head, labels, smoothing, 2 * num_items_in_batch, alpha)
