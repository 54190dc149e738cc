"""The twins' vectors and layers against numpy, and their results against the number of threads."""

import numpy as np
import pytest

from agent.jit import in_place
from agent.reference import launch, simd
from agent.reference.distributions import quick_exp
from agent.reference.layers import LINEAR, RELU, back_through_relu, layer, store_gradient
from agent.training.tick import build_tick
from tests.triton_kernels.stages import before
from tests.triton_kernels.states import snapshot

ROUNDING = {"rtol": 1e-5, "atol": 1e-5}  # of float32 sums of up to 128 terms near 1


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@in_place
def _across(values, sums):
    x = simd.load(values, 0)
    simd.store(sums, 0, simd.cumsum(x))
    return simd.total(x), simd.largest(x), simd.lowest_bit(simd.as_bits(x > 0))


@in_place
def _exp(values):
    for k in range(0, len(values), simd.WIDTH):
        simd.store(values, k, quick_exp(simd.load(values, k)))


@pytest.mark.parametrize("positive", [0, 7, 8, 31, 32, 63, 64])
def test_sums_maxima_and_masks_reach_every_element(positive):
    values, sums = -np.arange(1, 65, dtype=np.float32), np.empty(64, np.float32)
    values[positive : positive + 1] = 5
    assert _across(values, sums) == (values.sum(), values.max(), positive)
    assert sums.tolist() == values.cumsum().tolist()


def test_exp_is_near_numpy_s_and_0_where_it_is_negligible():
    logits = np.append(np.linspace(-29.9, 0, 6397, dtype=np.float32), np.float32([-31, -1e4, -np.inf]))
    _exp(ours := logits.copy())
    errors = abs(ours[:-3] / np.exp(logits[:-3].astype(float)) - 1)
    assert (errors < 3e-7 - logits[:-3] * 2**-24).all()  # a CPU with no fused multiply-add rounds x once more
    assert ours[-3:].tolist() == [0, 0, 0]


@pytest.mark.parametrize(("rows", "inputs", "units"), [(1, 64, 64), (37, 128, 64), (64, 64, 256)])
def test_a_layer_and_its_gradients_match_dense_products(rows, inputs, units):
    x, weights, bias = normal(0, rows, inputs).clip(0), normal(1, inputs, units), normal(2, units)
    x[1:2], x[2:3] = 0, 1  # a row with nothing to multiply, and one with nothing to pass over
    for lowest in (RELU, LINEAR):
        layer(x, weights, bias, lowest, out := np.full((rows, units), np.nan, np.float32))
        np.testing.assert_allclose(out, (x.astype(float) @ weights + bias).clip(lowest), **ROUNDING)

    d_out = normal(3, rows, units)
    back_through_relu(x, weights, d_out, d_x := np.full_like(x, np.nan))
    np.testing.assert_allclose(d_x, d_out.astype(float) @ weights.T * (x > 0), **ROUNDING)
    store_gradient(
        x, inputs, d_out, flat := np.full(weights.size + units, np.nan, np.float32), 0, weights.size
    )
    np.testing.assert_allclose(flat, np.append(x.T.astype(float) @ d_out, d_out.sum(0)), **ROUNDING)


def test_a_nan_is_not_passed_over_as_a_zero_is():
    x, out = np.zeros((2, 64), np.float32), np.empty((2, 64), np.float32)
    x[1, 40] = np.nan
    layer(x, normal(0, 64, 64), normal(1, 64), RELU, out)
    assert np.isnan(out).sum(1).tolist() == [0, 64]


def test_a_tick_is_the_same_however_its_tiles_are_shared_among_threads(twin, monkeypatch):
    ends = []
    for threads in (1, 16):
        monkeypatch.setattr(launch, "training_threads", lambda threads=threads: threads)
        build_tick(state := before(twin, "rollout"), twin)()
        twin.module("validate").validate(state)
        ends.append(snapshot(state))
    assert [name for name in ends[0] if not ends[0][name].equal(ends[1][name])] == []
