"""A bounce that only a whole universe shows."""

from dataclasses import replace

import numpy as np
import pytest

from agent.dataset.doubts import find_doubts
from agent.dataset.doubts.doubt import BLOCKS
from tests.dataset.frames import judged
from tests.evaluation.scripted import bars_of


def bouncing(correlation, seed, count=500):
    """Opens copy closes. Half a spread of h, beside moves of 1, gives a correlation of -h^2 / (1 + 2 h^2)."""
    random, half = np.random.default_rng(seed), (correlation / (1 - 2 * correlation)) ** 0.5
    close = 100 * np.exp(
        0.01 * (random.standard_normal(count).cumsum() + half * random.choice([-1, 1], count))
    )
    bars = bars_of(np.append(100, close[:-1]), close)
    return replace(bars, high=bars.high * 1.002, low=bars.low / 1.002, symbol=f"S{seed:02}")


def settled(instruments, **options):
    fills, _, doubts = judged(instruments, **options)
    return {rule.fill for rule in fills.values()}, doubts


@pytest.fixture(scope="module")
def hidden():
    candidates = (bouncing(0.12, seed) for seed in range(20))
    return [bars for bars in candidates if not find_doubts(bars)]


def test_a_bounce_that_each_instrument_hides_is_mended_in_all(hidden):
    fills, doubts = settled(hidden)
    assert len(hidden) > 9 and fills == {"next_close"}
    assert [(doubt.kind, doubt.symbol) for doubt in doubts] == [("bounce", bars.symbol) for bars in hidden]


def test_it_blocks_where_it_is_not_mended_and_can_be_waived(hidden):
    assert {doubt.effect for doubt in settled(hidden, asked="next_open")[1]} == {BLOCKS}
    assert settled(hidden, trust=["bounce"]) == ({"next_open"}, [])


def test_a_faint_echo_counts_only_beside_instruments_that_are_known_to_bounce():
    faint = [bars for bars in (bouncing(0.06, seed, 2000) for seed in range(10)) if not find_doubts(bars)]
    plain, clean = (
        [bouncing(size, seed, 2000) for seed in (90 + k, 95 + k)] for k, size in enumerate((0.3, 0))
    )
    assert settled(faint) == ({"next_open"}, [])
    assert settled(faint + plain)[0] == {"next_close"}
    assert settled(plain + clean)[0] == {"next_open", "next_close"}
