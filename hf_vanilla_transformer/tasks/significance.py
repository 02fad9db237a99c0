"""Whether a difference between two scores is more than the luck of the test rows, or of the seed.

sacreBLEU's paired tests count only the trials whose difference is larger than the real one. For outputs that are the
same, or nearly, there are none, and p comes out tiny. SciPy's test counts the ties too, so it gets sacreBLEU's counts.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from .tallies import Tallies

BOOTSTRAP_SAMPLES, TRIALS, SEED = 2000, 9999, 12345
TRIAL_CELLS = 2**22  # Trials × rows to hold at once.
Runs = Sequence[int]  # Which of the models in the tallies: one, or several that differ only in their seed.


def scores_of(tallies: Tallies, runs: Runs, weights: np.ndarray | None = None) -> list[float]:
    """`weights` says how often each row counts."""
    weights = np.ones(tallies.counts[0].shape[0]) if weights is None else weights
    return [float(tallies.score(weights @ tallies.counts[run])) for run in runs]


def interval(tallies: Tallies, runs: Runs) -> list[float]:
    """95%, for the runs' mean score on other test sets like this one: by the bootstrap (Koehn, 2004)."""
    rows = tallies.counts[0].shape[0]
    if tallies.is_share and len(runs) == 1:  # Unlike the bootstrap's, Wilson's is not empty when every row is right.
        right = int(tallies.counts[runs[0]][:, 0].sum())
        return [100 * float(bound) for bound in stats.binomtest(right, rows).proportion_ci(method="wilson")]

    def mean_score(drawn: np.ndarray) -> float:
        return float(np.mean(scores_of(tallies, runs, np.bincount(drawn, minlength=rows))))

    options = {"n_resamples": BOOTSTRAP_SAMPLES, "batch": 10, "method": "percentile", "rng": SEED}
    return [float(bound) for bound in stats.bootstrap([np.arange(rows)], mean_score, **options).confidence_interval]


def p_value(tallies: Tallies, baseline: Runs, other: Runs) -> float:
    """Two-sided. With several seeds, a difference must stand out from the rows' noise and from the seeds'."""
    by_rows = _randomisation_test(tallies, baseline, other)
    if len(baseline) == len(other) == 1:
        return by_rows
    with warnings.catch_warnings(action="ignore"):  # Of scores that are all equal, which give NaN.
        by_seeds = stats.ttest_ind(scores_of(tallies, baseline), scores_of(tallies, other)).pvalue
    return max(by_rows, float(np.nan_to_num(by_seeds, nan=1.0)))


def _randomisation_test(tallies: Tallies, baseline: Runs, other: Runs) -> float:
    """If the two are equally good, swapping their answers to any rows changes nothing (Riezler and Maxwell, 2005)."""
    first, second = _mean_counts(tallies, baseline), _mean_counts(tallies, other)
    changes = (second - first)[np.flatnonzero(abs(second - first).sum(axis=1))]  # Only where the two differ.
    if not (rows := changes.shape[0]):
        return 1.0
    first_sums, second_sums = first.sum(axis=0), second.sum(axis=0)

    def gap(swapped: np.ndarray) -> float:
        moved = swapped @ changes
        # Rounded, so that a tie is one whatever the order of the additions.
        one, another = (tallies.score(sums.round(6)) for sums in (first_sums + moved, second_sums - moved))
        return round(abs(one - another), 9)

    swaps = partial(np.random.default_rng(SEED).integers, 2)
    options = {"n_resamples": TRIALS, "batch": max(1, TRIAL_CELLS // rows), "alternative": "greater"}
    return float(stats.monte_carlo_test(np.zeros(rows), swaps, gap, **options).pvalue)


def _mean_counts(tallies: Tallies, runs: Runs) -> Any:
    return sum(tallies.counts[run] for run in runs) / len(runs)
