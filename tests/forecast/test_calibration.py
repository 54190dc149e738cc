"""A forecast's slope, evidence and decay, on numbers whose truth is known."""

import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter

from agent.forecast.calibration import ForecastSample, OutOfSample, calibrate, standardised

ISV = {"ladder_softness": 8, "calibration_prior": 2, "calibration_years": 1}
DAY, MINUTE, ROWS = 1 / 252, 1 / 525_600, 40_000


def series(seed, persistence=0.9):
    """An AR(1) with a variance of 1."""
    return lfilter(
        [(1 - persistence**2) ** 0.5], [1, -persistence], np.random.default_rng(seed).standard_normal(ROWS)
    )


def blend_of(members, returns, bar_years=DAY, any_unit=False, allowed=None):
    members = np.transpose(members)
    count = members.shape[1]
    sample = ForecastSample.of(members[2:], members[:-2], 2, np.arange(count), np.full(count, any_unit))
    scores = standardised(members[: len(returns)], sample.center, sample.size)
    evidence = OutOfSample(scores, returns, np.arange(len(returns)))
    return calibrate(sample, evidence, [np.array(allowed or [True] * count)], bar_years, ISV)[0]


SIGNAL, OTHER, NOISE = series(0), series(1), series(2, 0)


def test_the_slope_is_that_of_least_squares_and_the_decay_that_of_the_forecast():
    returns = 0.05 * SIGNAL + NOISE
    blend = blend_of([7 * SIGNAL], returns)
    score = blend.score(7 * SIGNAL[:, None])
    assert np.sqrt(np.mean(score**2)) == approx(1, abs=1e-3)
    assert blend.calibration.size == approx(np.linalg.lstsq(score[:, None], returns)[0][0])
    assert blend.calibration.size == approx(0.05, abs=0.01)
    assert blend.calibration.decay == approx(0.1, abs=0.01)
    assert blend.calibration.confidence == approx(blend.combined_t**2 / (blend.combined_t**2 + 2))


def test_a_model_that_was_wrong_is_not_traded_and_not_reversed():
    blend = blend_of([SIGNAL], -0.05 * SIGNAL + NOISE)
    assert blend.calibration.confidence == 0 and blend.weights[0] > 0


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (-3, 50), (1e12, -1e13)])
def test_a_column_may_have_any_unit_offset_and_sign(scale, offset):
    returns, column = 0.05 * SIGNAL + NOISE, scale * SIGNAL + offset
    plain, other = (blend_of([one], returns, any_unit=True) for one in (SIGNAL, column))
    np.testing.assert_allclose(other.score(column[:, None]), plain.score(SIGNAL[:, None]), atol=1e-9)
    assert other.calibration == approx(plain.calibration)


def test_members_are_weighted_by_their_evidence_and_one_that_diverged_by_none():
    returns = 0.05 * SIGNAL + NOISE
    assert blend_of([SIGNAL, OTHER], returns).shares[0] > 0.99
    assert blend_of([SIGNAL, OTHER], returns, allowed=[False, True]).shares.tolist() == [0, 1]
    assert blend_of([SIGNAL, SIGNAL], returns).shares == approx([0.5, 0.5])


def test_the_same_t_counts_for_less_over_days_than_over_years():
    returns = (0.04 * SIGNAL + NOISE)[:3000]
    years, days = (blend_of([SIGNAL], returns, bar) for bar in (DAY, MINUTE))
    assert 1.5 < years.combined_t == days.combined_t < 3
    assert days.calibration.confidence < years.calibration.confidence / 3


def test_copies_of_one_instrument_are_no_more_evidence_than_it():
    returns, bar = 0.02 * SIGNAL + NOISE, np.arange(ROWS)
    sample = ForecastSample.of(SIGNAL[1:, None], SIGNAL[:-1, None], 1, np.zeros(1, int), np.zeros(1, bool))

    def t(copies):
        evidence = OutOfSample.of(
            np.tile(SIGNAL, copies)[:, None], np.tile(returns, copies), np.tile(bar, copies), False
        )
        return calibrate(sample, evidence, [np.ones(1, bool)], DAY, ISV)[0].combined_t

    assert t(10) == approx(t(1))


def test_with_no_evidence_or_no_forecast_nothing_is_traded():
    assert blend_of([SIGNAL], NOISE[:0]).calibration.confidence == 0
    assert blend_of([np.full(ROWS, np.nan)], NOISE, any_unit=True).calibration.confidence == 0
    assert blend_of([np.full(ROWS, 3.0)], NOISE, any_unit=True).calibration.confidence == 0
