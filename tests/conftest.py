"""Settings and small trained models that all tests share."""

import os
import tempfile

# These are read when the libraries are imported. No test may reach the Hub or touch the user's cache.
_cache = tempfile.TemporaryDirectory(prefix="hf-home-")
os.environ |= {"HF_HOME": _cache.name, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# The test models are too small to gain from more threads, and a run is exact only on the same number of them.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

from hf_vanilla_transformer import (  # noqa: E402
    VanillaTransformerConfig,
    VanillaTransformerForConditionalGeneration,
    VanillaTransformerForSequenceClassification,
    cli,
    train_tokenizer,
)
from hf_vanilla_transformer.numbers_task import number_pairs  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

SIZES = dict(d_model=48, d_ff=96, num_attention_heads=4, encoder_layers=2, decoder_layers=2, dropout=0.0, init_std=0.1)


def fit(model, make_batch, rows, steps):
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps, cycle_momentum=False)
    for _ in range(steps):
        model(**make_batch([rows[i] for i in torch.randint(len(rows), (48,))])).loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model.eval()


@pytest.fixture(autouse=True)
def _seed_and_one_thread():
    torch.manual_seed(0)
    yield
    torch.set_num_threads(1)  # CTranslate2 shares PyTorch's thread pool, and resizes it.


@pytest.fixture
def two_threads():
    if not torch.backends.openmp.is_available():
        pytest.skip("Only OpenMP has a setting for each thread.")
    torch.set_num_threads(2)


@pytest.fixture(scope="session")
def pairs():
    """English and Korean number words. The trained models have seen only the first 2,000."""
    return number_pairs(2200)


@pytest.fixture(scope="session")
def tokenizer(pairs):
    return train_tokenizer((text for pair in pairs for text in pair), vocab_size=500)


@pytest.fixture(scope="session")
def translator_folder(tmp_path_factory, pairs, tokenizer):
    """A translator that is mostly right on `pairs`. Copy the folder before changing it."""

    def make_batch(rows):
        sources, targets = zip(*rows, strict=True)
        batch = tokenizer(list(sources), text_target=list(targets), padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        return batch

    torch.manual_seed(0)
    model = VanillaTransformerForConditionalGeneration(VanillaTransformerConfig(vocab_size=len(tokenizer), **SIZES))
    folder = tmp_path_factory.mktemp("translator")
    fit(model, make_batch, pairs[:2000], steps=500).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def classifier_folder(tmp_path_factory, pairs, tokenizer):
    """Says 있음 for an English number with the word "seven", and 없음 otherwise. Copy before changing it."""

    def make_batch(rows):
        batch = tokenizer([english for english, _ in rows], padding=True, return_tensors="pt")
        return {**batch, "labels": torch.tensor([int("seven" in english.split()) for english, _ in rows])}

    torch.manual_seed(0)
    labels = dict(id2label={0: "없음", 1: "있음"}, label2id={"없음": 0, "있음": 1})
    config = VanillaTransformerConfig(vocab_size=len(tokenizer), **labels, **SIZES)
    folder = tmp_path_factory.mktemp("classifier")
    fit(VanillaTransformerForSequenceClassification(config), make_batch, pairs[:2000], 80).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def command(capsys):
    """Runs the command line in this process. Returns standard output, and standard error."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found = cli.main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run
