"""The verdict on one account's backtest. Every verdict comes from `judge`."""

from collections.abc import Sequence

import numpy as np

from agent.dataset.bars import Floats, Mask
from agent.dataset.dataset import Dataset
from agent.dataset.doubts import BLOCKS, ROWS, Doubt, condense
from agent.evaluation.delistings import rests_on_delistings
from agent.evaluation.findings import MIN_JUDGED, T_NEEDED, Evidence, Reason, Verdict
from agent.evaluation.statistics import newey_west_t
from agent.evaluation.timing import account_timing
from agent.ledger.backtest import Backtest
from agent.ledger.trades import TradeBook

SURVIVING_SHARE = 0.5  # of the profit
NEIGHBOURS = 2  # bars: a false price enters the return to it and the one from it, and an order takes a bar
# These reveal later bars through a column or a cross-sectional feature, so they reach every instrument.
_SPREADING = ("leak", "backfilled", "interpolated")


def judge(
    backtest: Backtest,
    start: int = 0,
    doubts: Sequence[Doubt] = (),
    inherited: Sequence[Doubt] = (),
    trades: float | None = None,
) -> Verdict:
    """The verdict on the bars from the time index `start` on.

    doubts: about these bars. inherited: those that blocked the verdict on the model's own test. They block
    this one too, since the model learned from the flaw. trades: the number of closed trades that counts as
    evidence; by default, or if it held nothing, the account's own.
    """
    judged = judged_window(backtest, start)
    first, curve = judged.start, backtest.curve[judged.start - backtest.span.start :]
    held = curve.leverage[:-1][curve.leverage[:-1] > 0]
    if trades is None or not len(held):
        trades = float(TradeBook(backtest).closed_after(first).sum())
    passive = len(held) > 0 and _is_passive(backtest)
    t_timing = 0.0 if passive else newey_west_t(account_timing(backtest, first))
    round_trips = float(curve.turnover.sum() / (2 * held.mean())) if len(held) else 0.0
    evidence = Evidence(newey_west_t(curve.bar_relative), t_timing, trades, round_trips)
    if not judged:
        return Verdict(Reason.TOO_FEW_BARS, evidence)
    blocking = inherited or _blocking_doubts(backtest, first, doubts, evidence)
    final, cash, ruined_at = float(curve.equity[-1]), float(np.prod(1 + curve.benchmark[:-1])), None
    if backtest.curve.ruined.any():
        reason = Reason.RUINED
        ruined_at = backtest.dataset.timestamp(backtest.span[backtest.curve.ruined.argmax()] + 1)
    elif evidence.reason is Reason.SIGNIFICANT and final <= cash:
        reason = Reason.OVERSIZED
    elif evidence.reason is Reason.SIGNIFICANT and not blocking and rests_on_delistings(backtest, first):
        reason = Reason.DELISTINGS
    else:
        reason = Reason.DOUBTFUL_DATA if blocking else evidence.by_t if passive else evidence.reason
    doubt = condense(blocking)[0] if blocking else None
    return Verdict(reason, evidence, doubt, ruined_at, final - 1, cash - 1)


def judged_window(backtest: Backtest, start: int) -> range:
    """The backtest's time indexes from `start` on. It is empty if they make too few bars."""
    span, numbers = backtest.span, backtest.dataset.bar_numbers
    later = range(max(span.start, start), span.stop)
    bars, every = (numbers[part[-1]] - numbers[part[0]] + 1 if part else 0 for part in (later, span))
    return later if bars >= min(MIN_JUDGED, every) > 1 else range(span.stop, span.stop)


def survives(net: Floats, without: Floats) -> bool:
    """Whether `without`, which is `net` less some part, keeps half the profit and its significance."""
    if not net.sum() > 0:
        return True
    loses_significance = newey_west_t(without) < T_NEEDED <= newey_west_t(net)
    return bool(without.sum() >= SURVIVING_SHARE * net.sum()) and not loses_significance


def _is_passive(backtest: Backtest) -> bool:
    """Whether it asks for one position throughout, so that few trades are no collapse.

    Nor has it any timing: its exposure still drifts, but a t would ignore how little.
    """
    asked = np.concatenate([spec.forecast.position[spec.window.has_bar] for spec in backtest.specs])
    return bool((asked == asked[:1]).all())


def _blocking_doubts(
    backtest: Backtest, first: int, doubts: Sequence[Doubt], evidence: Evidence
) -> Sequence[Doubt]:
    """Doubts about only some bars, or some instruments, block if the profit or the timing rests on those."""
    symbols = backtest.dataset.symbols
    blocks = [doubt for doubt in doubts if doubt.effect == BLOCKS]
    if len({doubt.symbol or symbols[0] for doubt in blocks}) == len(symbols):
        return blocks
    if spreading := [doubt for doubt in blocks if doubt.kind in _SPREADING]:
        return spreading
    # Nothing fills at a wide spread's prices, but they are still seen, and its edges are not sharp.
    partial = [doubt for doubt in doubts if doubt.effect in (BLOCKS, ROWS) or doubt.kind == "wide_spread"]
    if not partial:
        return ()
    judged = slice(first - backtest.span.start, None)
    curve, parts = backtest.curve[judged], backtest.holdings.net[judged]
    doubted = _doubted_rows(backtest.dataset, partial)[backtest.rows[judged]]
    sound = survives(curve.bar_relative, curve.by_bar(curve.relative - (parts * doubted).sum(1)[:-1]))
    if sound and evidence.reason is Reason.SIGNIFICANT:  # a rising market may be all that is left
        sound = not newey_west_t(account_timing(backtest, first, doubted)) < T_NEEDED
    return () if sound else partial


def _doubted_rows(dataset: Dataset, doubts: Sequence[Doubt]) -> Mask:
    """For each row, whether the return from it may come of a flaw."""
    marked = np.zeros(len(dataset.bars), bool)
    for doubt in doubts:
        k = dataset.symbols.index(doubt.symbol) if doubt.symbol else 0
        own = marked[dataset.starts[k] : dataset.starts[k + 1]]
        if doubt.effect == BLOCKS:
            own[:] = True
        else:
            rows = np.append(doubt.rows, np.flatnonzero(doubt.rule.widened(dataset.bars_of(k))))
            near = np.add.outer(rows.astype(int), np.arange(-NEIGHBOURS - 1, NEIGHBOURS))
            own[near.clip(0, len(own) - 1)] = True
    return marked
