"""`torch.export` and `torch.compile` take the whole forward pass, at any batch size and length."""

import io

import pytest
import torch
from torch.export import Dim

from hf_vanilla_transformer import (
    VanillaTransformerConfig,
    VanillaTransformerForConditionalGeneration,
    VanillaTransformerForSequenceClassification,
)

pytestmark = pytest.mark.skipif(torch.__version__ < "2.7", reason="It cannot trace the outputs of transformers.")

SIZES = dict(
    vocab_size=30, d_model=16, d_ff=24, num_attention_heads=2, encoder_layers=1, decoder_layers=1, init_std=0.3
)
MODELS = {
    "translator": (VanillaTransformerForConditionalGeneration, {}),
    "classifier": (VanillaTransformerForSequenceClassification, {}),
    "converted classifier": (
        VanillaTransformerForSequenceClassification,
        dict(fixed_length=50, max_position_embeddings=50, norm_first=True, classifier_pooling="last"),
    ),
}


@pytest.fixture(params=MODELS)
def model(request):
    model_class, settings = MODELS[request.param]
    return model_class(VanillaTransformerConfig(**SIZES, **settings)).eval()


def batch(model, rows, source_length, target_length):
    inputs = {}
    for prefix, length in [("", source_length), ("decoder_", target_length)][: 1 + model.config.is_encoder_decoder]:
        inputs[f"{prefix}input_ids"] = torch.randint(3, 30, (rows, length))
        inputs[f"{prefix}attention_mask"] = (torch.arange(length) <= torch.randint(length, (rows, 1))).long()
    return inputs


def test_export(model):
    most = model.config.max_position_embeddings
    rows, source, target = Dim("batch"), Dim("source", max=most), Dim("target", max=most)
    example = batch(model, 3, 7, 5)
    shapes = {name: {0: rows, 1: target if name.startswith("decoder") else source} for name in example}
    saved = io.BytesIO()
    torch.export.save(torch.export.export(model, (), example, dynamic_shapes=shapes), saved)
    program = torch.export.load(saved).module()
    for sizes in [(1, 1, 1), (5, 50, 9), (2, 4, 30)]:
        inputs = batch(model, *sizes)
        torch.testing.assert_close(program(**inputs).logits, model(**inputs).logits)


def test_compile_makes_one_graph_for_all_sizes(model):
    graphs = []

    def record(graph, example_inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=record)
    for sizes in [(3, 7, 5), (5, 40, 9), (2, 4, 31)]:
        inputs = batch(model, *sizes)
        torch.testing.assert_close(compiled(**inputs).logits, model(**inputs).logits)
    assert len(graphs) == 1
