"""What a fitted head sees of the training texts: every layer's mean, and the common n-grams."""

import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from ..batching import Sources
from ..fast.threads import encode_in_batches
from ..model.frozen import BUCKETS, Familiarity, layer_means, ngram_keys
from ..storage.loaded_model import LoadedModel
from ..text.tokenizer import LEAST_ROWS
from .progress import progress_bar

ROWS_AT_ONCE = 2048
MOST_DIRECTIONS, SAMPLE_ROWS = 1024, 4096


def encode(loaded: LoadedModel, sources: Sources) -> Tensor:
    """(rows, layers + 1, d_model), in half precision in a temporary file, since 80,000 rows take 0.8 GB even so."""
    model, config = loaded.model, loaded.config
    with tempfile.TemporaryFile() as file:
        shape = len(sources), config.encoder_layers + 1, config.d_model
        means = torch.from_numpy(np.memmap(file, np.float16, "w+", shape=shape))

    def encode_batch(rows: list[int], ids: Tensor, mask: Tensor) -> None:
        states = model(ids, mask, output_hidden_states=True, return_dict=True).hidden_states
        means[rows] = layer_means(states, mask.bool()).half().cpu()
        bar.update(int(mask.sum()))

    with progress_bar(0, sum(map(len, sources)), "token") as bar:
        encode_in_batches(model, encode_batch, sources)
    return means


def blocks(means: Tensor) -> Iterator[Tensor]:
    return (block.float() for block in means.split(ROWS_AT_ONCE))


def sample(rows: np.ndarray, most: int = SAMPLE_ROWS) -> np.ndarray:
    return rows[:: len(rows) // most + 1]


def principal_components(means: Tensor, familiarity: Familiarity, layers: slice) -> tuple[Tensor, Tensor]:
    """These layers, standardised and turned to their main directions, where a regression converges quickly.

    Returns the (rows, directions) features, about 1 long, and the (all layers × d_model, directions) matrix that
    makes them from `means - familiarity.mean`.
    """
    mean, spread = familiarity.mean[layers], familiarity.spread[layers]
    rows = ((means[sample(np.arange(len(means))), layers].float() - mean) / spread).flatten(1)
    if len(rows) < rows.shape[1]:  # The smaller of the two square matrices gives the same directions.
        variances, vectors = torch.linalg.eigh(rows @ rows.T)
        vectors = torch.nn.functional.normalize(rows.T @ vectors[:, -MOST_DIRECTIONS:], dim=0)
    else:
        variances, vectors = torch.linalg.eigh(rows.T @ rows)
    vectors = vectors[:, -MOST_DIRECTIONS:][:, variances[-MOST_DIRECTIONS:] > 1e-5 * variances[-1]]
    matrix = torch.zeros(*means.shape[1:], vectors.shape[1])
    matrix[layers] = vectors.unflatten(0, spread.shape) / spread[..., None] / spread.numel() ** 0.5
    features = [(block[:, layers] - mean).flatten(1) @ matrix[layers].flatten(0, 1) for block in blocks(means)]
    return torch.cat(features), matrix.flatten(0, 1)


def _keys(ids: Sequence[int]) -> np.ndarray:
    return ngram_keys(torch.tensor(ids)).flatten().numpy()


def common_ngrams(sources: Sources) -> Tensor:
    """`NgramWeights.rows`, for the n-grams of at least `LEAST_ROWS` of these texts. A rarer one may be a name."""
    keys, texts = np.unique(np.concatenate([np.unique(_keys(ids)) for ids in sources]), return_counts=True)
    buckets = np.unique(keys[texts >= LEAST_ROWS] % BUCKETS)
    rows = torch.zeros(BUCKETS, dtype=torch.int32)
    rows[buckets] = torch.arange(1, len(buckets) + 1, dtype=torch.int32)
    return rows


def ngram_features(sources: Sources, rows: Tensor) -> tuple[scipy.sparse.csr_matrix, Tensor]:
    """TF-IDF, (texts, n-grams) and about 1 long, and the factor that each n-gram's count got besides 1 / √length."""
    found = [rows.numpy()[_keys(ids) % BUCKETS] for ids in sources]
    values = np.repeat([len(ids) ** -0.5 for ids in sources], [*map(len, found)]).astype(np.float32)
    starts, shape = np.cumsum([0, *map(len, found)]), (len(sources), int(rows.max()) + 1)
    counts = scipy.sparse.csr_matrix((values, np.concatenate(found), starts), shape)[:, 1:]
    counts.sum_duplicates()
    factors = (1 + np.log((1 + len(sources)) / (1 + counts.getnnz(axis=0)))).astype(np.float32)
    factors /= np.sqrt((counts.power(2) @ factors**2).mean()) or 1
    return counts.multiply(factors).tocsr(), torch.from_numpy(factors)
