"""One seed's position, by hand: Kelly's cap, the cooldown, stops, ruin and orders that cannot fill."""

from math import inf

import numpy as np
from pytest import approx

from agent import constants as c
from agent.isv.bootstrap import starting_row
from agent.ledger.flags import COOLING, KELLY_BOUND, RUINED, STOPPED, WAITED
from tests.seed_account import SeedAccount
from tests.triton_kernels.states import step_row

FREE = {"fee_bps": 0, "slippage_bps": 0}
PLAIN = FREE | {"kelly_warmup_floor": 1, "kelly_alpha": 0.5}
TWO = {"kelly_two_outcomes": 1}
KELLY = FREE | {"max_exposure": 10, "kelly_min_trades": 4, "kelly_alpha": 1e-4, "kelly_fraction": 0.25}
SHUT = {"blocked": 1, "low": inf, "high": -inf}
S, H, L, F = c.SHORT, c.HOLD, c.LONG, c.FLAT


def traded(directions, steps, kelly=(), learns=None, revives=(), **settings):
    """The seed after these choices at full size, and its targets, net returns and flags."""
    seed, rows = SeedAccount(starting_row(PLAIN | settings), kelly), []
    for bar, direction in enumerate(directions):
        order, step = seed.decide(direction, 2, 1.0, 0.01), steps[bar] if bar < len(steps) else {}
        net, _, _, flags = seed.settle(step_row(**step), learns is None or bar in learns, bar in revives)
        rows.append((order.target, net, order.flags | flags))
    return seed, *np.array(rows).T


def after_trades(moves, vol=0.01, **settings):
    """A seed that has opened and closed a long over each of these moves."""
    seed = SeedAccount(starting_row(KELLY | settings))
    for move in moves:
        seed.decide(L, 2, 0.0, vol)
        seed.settle(step_row(move=move))
        seed.decide(F, 2, 0.0, vol)
        seed.settle(step_row())
    return seed


def test_until_there_are_enough_trades_the_cap_rests_on_conviction():
    seed = after_trades([-0.01] * 3, kelly_warmup_floor=0.4)
    assert [seed.kelly_cap(conviction, 0.01) for conviction in (0, 0.5, 1)] == approx([4, 7, 10])


def test_kelly_s_stake_is_the_one_that_grows_equity_fastest():
    units = np.random.default_rng(0).standard_t(8, 400) + 0.16
    seed = after_trades(1e-5 * units, 1e-5, kelly_fraction=1, max_exposure=20)
    stakes = np.linspace(0, 0.15, 2001)
    best = stakes[np.log1p(np.outer(stakes, units)).sum(1).argmax()]
    assert seed.kelly_cap(0.0, 0.02) * 0.02 == approx(best, rel=0.05)
    assert (
        after_trades(1e-5 * units, 1e-5, kelly_fraction=1, max_exposure=20, **TWO).kelly_cap(0.0, 0.02) * 0.02
        > 1.5 * best
    )


def test_the_two_outcome_cap_matches_its_formula_between_its_limits():
    # Four trades lose 1, win 2, lose 1 and win 2 volatilities, too little to compound. The fifth opens at a
    # volatility of 0.02. Evenly weighted, Kelly risks 1/2 - 1/4 of equity on a loss of one volatility, which
    # is an exposure of 12.5. With each trade counting twice the one before, it risks 2/3 - 1/6.
    changes = [{"kelly_alpha": 0.5}, *({"kelly_fraction": share} for share in (0.25, 0.6, 1, 0.1))]
    seeds = [after_trades((-1e-5, 2e-5, -1e-5, 2e-5), 1e-5, **change, **TWO) for change in changes]
    orders = [seed.decide(L, 2, 0.0, 0.02) for seed in seeds]
    assert [order.target for order in orders] == approx([6.25, 3.125, 7.5, 10, 2.5], rel=1e-3)
    assert [order.flags for order in orders] == [KELLY_BOUND] * 3 + [0, KELLY_BOUND]


def test_a_record_with_no_wins_or_no_losses_is_safe():
    assert after_trades([-0.01] * 4).kelly_cap(1.0, 0.01) == 2.5
    assert after_trades([0.01] * 4).kelly_cap(0.0, 0.01) == 10
    assert after_trades([0.01] * 4, **TWO).kelly_cap(0.0, 50.0) == approx(0.25 / (c.EPS_PNL * 50))


def test_a_position_that_is_held_is_still_cut_back():
    _, targets, _, _ = traded([H, S, H, H, H, S], [{"move": 0.1}] * 5)
    assert targets == approx([0, -1, -11 / 9, -1, -11 / 9, -1])  # 121 / 79 is past the drift limit


def test_stops_carry_and_the_cooldown_run_while_it_holds():
    rules = {"stop_loss_vols": 2, "carry_long": 0.5, "cooldown_streak": 1, "cooldown_bars": 2}
    _, targets, net, flags = traded([L, H, H, H, H, L], [{}, {"years": 0.1}, {"move": -0.03}], **rules)
    assert net == approx([0, -0.05, -0.02 / 0.95, 0, 0, 0])
    assert flags.tolist() == [0, 0, STOPPED, COOLING, COOLING, 0] and targets[-1] == 1


def test_having_to_be_flat_overrides_the_choice_and_the_cooldown():
    seed = SeedAccount(starting_row(PLAIN))
    seed.exposure, seed.cooldown = 1.0, 3
    assert seed.decide(L, 2, 1.0, 0.01, flat=True) == (F, 0, 0)


def test_kelly_starts_from_its_sums_and_learns_only_when_told():
    # Three trades win 2, lose 1 and lose 3 volatilities.
    steps = [{"move": 0.02}, {}, {"move": -0.01}, {}, {"move": -0.03}]
    seed, *_ = traded([L, F] * 3, steps, kelly=(7, 4, 2, 8, 4, 16), learns={1, 2, 5})
    assert seed.kelly == approx(
        (9, 2.5, 1, 2 + 1 / 1.02, 1 + 3 / 0.97, 4 + 2 / 1.02**2 + 9 / 0.97**2)
    )  # each over the equity at its end


def test_given_sums_set_the_cap_from_the_first_trade():
    # Half the trades win 2 and half lose 1: the mean over the mean square is 0.2, an exposure of 20 here.
    _, targets, _, _ = traded([L], [], kelly=(50, 10, 5, 10, 5, 25), max_exposure=20, kelly_fraction=0.5)
    assert targets == approx([10])


def test_a_revived_seed_trades_on_and_remembers_the_loss():
    steps = [{"move": 2.0}, {"move": -0.1}, {"move": 2.0}]
    seed, targets, net, flags = traded([S] * 4, steps, learns={0, 1}, revives={0})
    assert net == approx([-1, 0.1, -1, 0]) and targets.tolist() == [-1, -1, -1, 0]
    assert flags.tolist() == [0, 0, RUINED, RUINED] and seed.kelly == approx((1, 1, 0, 0, 100, 10_000))


def test_a_blocked_order_neither_fills_nor_counts():
    steps = [SHUT, {"move": -0.01}, SHUT | {"move": 0.005}, SHUT, {}]
    seed, targets, net, flags = traded([L, L, F, H, F, L], steps, cooldown_streak=1, cooldown_bars=3)
    assert targets == approx([1, 1, 0, 1, 0, 0]) and flags.tolist() == [WAITED, 0, WAITED, 0, 0, COOLING]
    assert net == approx([0, -0.01, 0.005, 0, 0, 0]) and seed.trades == 1
