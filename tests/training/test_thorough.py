"""The parts of the thorough recipe, against their definitions."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, kl_div

from hf_vanilla_transformer import UserError, evaluate, load, read_examples, train
from hf_vanilla_transformer.data.splits import Split
from hf_vanilla_transformer.training.optimizers import Muon, orthogonalised
from hf_vanilla_transformer.training.settings import Settings
from hf_vanilla_transformer.training.step import Learner, RDrop
from hf_vanilla_transformer.training.translation import LENGTH_PENALTIES, Translation

from ..model.models import TUTORIAL, batch, gradients, translator
from .conftest import weights


@pytest.mark.parametrize("settings", [{}, TUTORIAL])
def test_r_drop_has_the_loss_and_gradients_of_its_formula(settings):
    model, alpha = translator(dropout=0.3, label_smoothing=0.1, **settings).train(), 3.0
    inputs = batch([9] * 40 + [3], [8] * 40 + [5])  # More rows than a chunk.
    counted = inputs["labels"] != -100
    torch.manual_seed(1)
    found = RDrop(model)(alpha, True, True, **inputs, num_items_in_batch=counted.sum()).loss
    found.backward()
    found_gradients = gradients(model)
    model.zero_grad()

    torch.manual_seed(1)
    log_probs = model(**{name: each.repeat_interleave(2, 0) for name, each in inputs.items()}).logits.log_softmax(-1)
    p, q, labels = log_probs[::2][counted], log_probs[1::2][counted], inputs["labels"][counted]
    divergences = sum(kl_div(*pair, log_target=True, reduction="batchmean") for pair in ((p, q), (q, p)))
    expected = sum(cross_entropy(each, labels, label_smoothing=0.1) for each in (p, q)) / 2 + alpha * divergences / 4
    expected.backward()
    assert divergences > 0.1
    torch.testing.assert_close((found, found_gradients), (expected, gradients(model)), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_their_values(shape):
    u, _, v = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = u.T @ orthogonalised((u * torch.logspace(0, -2, 12) @ v)[None])[0] @ v.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert 0.65 < values.diag().min() < values.diag().max() < 1.25


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="This torch has no Muon to compare with.")
def test_muon_takes_the_steps_of_pytorchs():
    ours, theirs, start = nn.Linear(24, 16, bias=False), nn.Linear(24, 16, bias=False), torch.randn(16, 24)
    optimizers = [
        torch.optim.AdamW(ours.parameters(), lr=0.1, weight_decay=0.1),
        torch.optim.Muon(theirs.parameters(), lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    Muon(ours, torch.float32).attach(optimizers[0])
    for layer, optimizer in zip((ours, theirs), optimizers, strict=True):
        layer.weight.data.copy_(start)
        torch.manual_seed(1)
        for _ in range(4):
            layer.weight.grad = torch.randn(16, 24)
            optimizer.step()
    assert (ours.weight - theirs.weight).norm() < 0.03 * (theirs.weight - start).norm()  # PyTorch's rounds to bf16.


def test_a_thorough_run_resumes_exactly_and_reports_the_score_of_what_it_saved(
    translator_folder, pairs_file, pairs, tmp_path, monkeypatch
):
    valid = [(source, f"{target} 개") for source, target in pairs[-60:]]
    base = load(translator_folder, device="cpu")
    base.model.generation_config.num_beams = 3
    base.model.lm_head.weight.data *= 0.5  # An unsure model, so that the length penalty matters.
    options = dict(init_from=base, valid=valid, recipe="thorough", max_steps=6, save_steps=4, learning_rate=0.02)
    record = train("translation", pairs_file, tmp_path / "whole", **options)
    step = Learner.step
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "step", lambda self, done, *rows: step(self, done, *rows) if done < 5 else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train("translation", pairs_file, tmp_path / "stopped", **options)
    train("translation", pairs_file, tmp_path / "stopped", valid=valid, resume=True)

    torch.testing.assert_close(weights(tmp_path / "stopped"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert [record.settings.r_drop_at(step) > 0 for step in (2, 3)] == [False, True]
    assert "Muon" in (tmp_path / "whole" / "README.md").read_text(encoding="utf-8")
    assert evaluate(tmp_path / "whole", valid)["bleu"] == record.scores["bleu"]


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ([(100, 0), (101, 0)], 0.6),  # Long enough already.
        ([(95, 2), (96, 3), (97, 2), (100, 0)], 1.4),  # A dip in BLEU does not stop it, nor a gain lead it on.
        ([(80, 0), (85, 0), (88, 0), (90, 0), (92, 0)], 2.2),
        ([(90, 0), (90, 0)], 0.6),
        ([(90, 0), (98, 30)], 0.6),  # Longer only by nonsense.
    ],
)
def test_the_length_penalty_matches_the_references_length(outputs, expected):
    """For each penalty in turn, the output's words and how many of them are wrong. The reference has 100."""
    words, search = [f"w{number}" for number in range(100)], SimpleNamespace(num_beams=4, length_penalty=0.6)
    texts = {
        penalty: " ".join(words[: length - wrong] + ["x"] * wrong)
        for penalty, (length, wrong) in zip((0.6, *LENGTH_PENALTIES), outputs, strict=False)
    }
    task = Translation(None)
    task.forward, task._translate = None, lambda *_, greedy: [texts[search.length_penalty]]
    loaded = SimpleNamespace(model=SimpleNamespace(generation_config=search))
    sample = Split.whole(read_examples("translation", [("a", " ".join(words))]))
    task._fit_length_penalty(SimpleNamespace(loaded=loaded, sample=sample, settings=Settings()))
    assert search.length_penalty == expected


def test_a_classifier_has_no_thorough_recipe(labels_file, tmp_path):
    with pytest.raises(UserError, match=r"thorough.* is for a translator"):
        train("classification", labels_file, tmp_path, recipe="thorough")


@pytest.mark.parametrize(("two_way", "both", "first"), [(0, False, 31), (45, False, 46), (90, True, 31)])
def test_r_drop_waits_for_the_backward_batches_unless_they_never_end(two_way, both, first):
    settings = Settings(max_steps=90, r_drop=3, two_way_steps=two_way, both_directions=both)
    doubled = [step for step in range(1, 91) if settings.r_drop_at(step)]
    assert doubled == [*range(first, 91)]
    assert settings.work(0, 90) == 90 + len(doubled)
