"""Streaming variance and kurtosis against scipy in float64."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from tests.controllers.rows import read, rows
from tests.triton_kernels.states import tensor

ALPHAS = (0.05, 0.5, 1.0)
RNG = np.random.default_rng(0)
STREAMS = {  # [batches, values a batch]
    "gaussian": RNG.normal(0.3, 2, (4, 1031)),
    "a batch of one": RNG.normal(0, 1, (12, 1)),
    "a mean of 1e4": RNG.normal(1e4, 1, (4, 1031)),
    "heavy tails": RNG.standard_t(3, (4, 1031)),
    "a moving mean": RNG.exponential(1, (4, 1031)) + 5 * np.arange(4)[:, None],
}


def streamed(backend, batches):
    isv = rows(*({} for _ in ALPHAS), device=backend.device)
    isv[:, 470] = tensor(backend, ALPHAS)
    for batch in batches:
        values = tensor(backend, np.tile(batch, (len(ALPHAS), 1)))
        backend.module("moments").update_variance(values, isv)
        backend.module("moments").update_kurtosis(values, isv)
    return isv


def mixture(batches, alpha):
    """The distribution in which each batch takes `alpha` of the weight from all that came before it."""
    weights = alpha * (1 - alpha) ** np.arange(len(batches))[::-1]
    weights[0] /= alpha
    values, place = np.unique(batches.astype(np.float32).astype(np.float64), return_inverse=True)
    mass = np.bincount(place.ravel(), np.repeat(weights / batches.shape[1], batches.shape[1]))
    return values.mean(), stats.rv_discrete(values=(values - values.mean(), mass))


@pytest.mark.parametrize("name", STREAMS)
def test_the_streams_match_scipy_and_follow_slot_470(backend, name):
    isv = streamed(backend, STREAMS[name])
    # Near 1e4, the stored float32 mean is off by up to 5e-4 of a deviation.
    tolerance = 1e-3 if "1e4" in name else 5e-5
    for member, alpha in enumerate(ALPHAS):
        if alpha == 1 and STREAMS[name].shape[1] == 1:
            assert read(isv, "td_var")[member] == 0 and read(isv, "td_kurtosis")[member] == 0
            continue
        centre, distribution = mixture(STREAMS[name], alpha)
        mean, variance, excess = distribution.stats(moments="mvk")
        for prefix in ("advantage", "td"):
            assert read(isv, f"{prefix}_mean")[member] == approx(centre + mean, abs=2 * tolerance)
            assert read(isv, f"{prefix}_var")[member] == approx(variance, rel=tolerance)
        assert read(isv, "td_kurtosis")[member] == approx(excess + 3, rel=tolerance)


def test_the_first_batch_counts_in_full(backend):
    batch = STREAMS["heavy tails"][0]
    isv = streamed(backend, [batch])
    assert read(isv, "advantage_var") == approx([batch.var()] * 3, rel=1e-5)
    assert read(isv, "td_kurtosis") == approx([stats.kurtosis(batch, fisher=False)] * 3, rel=1e-5)


@pytest.mark.parametrize("constant", [0.0, 0.1, 12345.678])
def test_a_constant_stream_has_no_variance_and_a_finite_kurtosis(backend, constant):
    isv = streamed(backend, np.full((3, 1031), constant))
    assert [read(isv, name) for name in ("advantage_var", "td_var", "td_kurtosis")] == [[0] * 3] * 3


def test_the_squared_variance_is_floored(backend):
    isv = streamed(backend, [np.tile([-1e-4, 1e-4, -1e-4, 1e-4, 0], 207)[:1031]])
    assert read(isv, "td_kurtosis") == approx([0.8e-16 / 1e-12] * 3, rel=1e-3)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_batch_that_is_not_finite_is_left_out(backend, bad):
    first, second = STREAMS["gaussian"][:2]
    spoiled = np.where(np.arange(len(first)) == 7, bad, first)
    assert streamed(backend, [first, spoiled, second]).equal(streamed(backend, [first, second]))
