"""All the checks, in order: a plain cause is named alone, without the symptoms that follow from it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from agent.dataset.bars import Bars, Mask
from agent.dataset.doubts import charts, echoes, fillers, price_limits
from agent.dataset.doubts.doubt import BLOCKS, EFFECTS, Action, Doubt, check_trust, filled_late
from agent.dataset.doubts.hours import wide_spread
from agent.dataset.doubts.peers import SharedMoves
from agent.dataset.doubts.sample import MIN_BARS, PriceSample
from agent.dataset.doubts.wild import swapped_dates, wild_prices
from agent.dataset.fills import FillRule, closes_only, idle_rule
from agent.dataset.leaks import Leak, find_leaks

COARSE = 30  # ticks in a usual move
TIGHT_STOP = 2.0  # volatilities. A wider stop is too seldom crossed to earn much from a stale price
_STOP_ADVICE = f"Use traded prices, or set --isv.stop_loss_vols to 0, or to {TIGHT_STOP:g} or more."
_LEAK_ADVICE = (
    "Shift the column to the time at which it was known, or give it as a side file with --data.join. If it "
    "really was known, set --data.trust=leak."
)


@dataclass(frozen=True)
class Peers:
    """What the rest of a universe tells about one instrument. The default is for one that stands alone.

    limit: the price limit that it shares. tested: the number of instruments that the checks allow for.
    """

    moves: SharedMoves = field(default_factory=SharedMoves)
    limit: Doubt | None = None
    tested: int = 1


def find_doubts(
    bars: Bars, trust: Collection[str] = (), leaks: list[Leak] | None = None, peers: Peers | None = None
) -> list[Doubt]:
    """One instrument's doubts, gravest first, less the kinds in `trust`. leaks: its own, if known already."""
    check_trust(trust)
    if "all" in trust or len(bars) < 2:
        return []
    written, bars, peers = bars, bars.adjusted(), peers or Peers()
    rule, idle = _idle(written)
    doubts = [_closes_only(bars)] if rule.same_close else []
    doubts += fillers.no_trade(written, rule, idle) + wild_prices(bars, peers.moves)
    if "leak" not in trust:
        leaks = find_leaks(written) if leaks is None else leaks
        # A program that fits a column fits it for every instrument, so one in many has that by chance.
        doubts += [leak_doubt(leak) for leak in leaks if not (leak.fitted and peers.tested > 1)]
    sample = PriceSample(bars, ~idle, peers.tested)
    causes = fillers.backfilled(written, idle, sample.caution)
    if len(sample) >= MIN_BARS:
        causes = charts.heikin_ashi(sample) or charts.renko(sample, rule.same_close) or causes
        causes = causes or charts.reversed_rows(sample) or swapped_dates(sample)
    locks = price_limits.combined([] if causes else price_limits.own_limit(bars), peers.limit)
    if len(sample) >= MIN_BARS:
        causes = causes or _interpolated(sample, rule.same_close, locks)
        if not _block(causes):
            causes += _symptoms(sample, rule.same_close, doubts + locks + causes)
    doubts += causes + locks
    kept = [replace(doubt, symbol=bars.symbol) for doubt in doubts if doubt.kind not in trust]
    return sorted(kept, key=lambda doubt: -EFFECTS.index(doubt.effect))


def leak_doubt(leak: Leak) -> Doubt:
    return Doubt("leak", leak.sentence, _LEAK_ADVICE, BLOCKS)


def under_fill(
    bars: Bars, doubts: Iterable[Doubt], rule: FillRule, trust: Collection[str] = (), stop_vols: float = 0.0
) -> list[Doubt]:
    """The doubts as they stand under `rule` and `isv.stop_loss_vols`: one that is left unmended blocks."""
    doubts = list(doubts)
    if rule.fill == "close" and "all" not in trust:  # true opens hide an echo that this fill would earn
        sample = PriceSample(bars.adjusted(), ~_idle(bars)[1])
        known = {*trust, *(doubt.kind for doubt in doubts)}
        found = echoes.echo_doubts(sample, at_close=True) if len(sample) >= MIN_BARS else []
        doubts += [replace(doubt, symbol=bars.symbol) for doubt in found if doubt.kind not in known]
    # Where the close is written four times, the next open is the next close.
    fill = rule.fill
    if fill == "next_open" and any(fill not in doubt.fills for doubt in doubts):
        fill = "next_close" if bars.has_open and closes_only(bars) else fill
    settled = [doubt if fill in doubt.fills else _unmended(doubt) for doubt in doubts]
    if 0 < stop_vols < TIGHT_STOP:
        settled = [
            replace(d, advice=_STOP_ADVICE, effect=BLOCKS, action=Action.UNSAFE_STOP)
            if d.kind == "averaged"
            else d
            for d in settled
        ]
    return sorted(settled, key=lambda doubt: -EFFECTS.index(doubt.effect))


def _unmended(doubt: Doubt) -> Doubt:
    if doubt.kind == "closes_only":
        return replace(doubt, advice="", action=Action.DECIDING_CLOSE)
    advice = f"Leave the fill at auto, or set --data.trust={doubt.kind} if you can really trade there."
    return replace(doubt, advice=advice, effect=BLOCKS, action=Action.UNSAFE_FILL)


def _idle(bars: Bars) -> tuple[FillRule, Mask]:
    rule = replace(idle_rule(bars), repeats=fillers.repeats_rows(bars))
    return rule, rule.no_trade(bars)


def _interpolated(sample: PriceSample, alone: bool, locks: list[Doubt]) -> list[Doubt]:
    """A run of limit moves repeats a step too. So, on coarse ticks, do smoothed prices."""
    found = fillers.interpolated(sample, [limit for doubt in locks for limit in doubt.rule.limits])
    if found and sample.is_coarse(COARSE):
        return [] if _block(echoes.echo_doubts(sample, at_close=alone)) else found
    return found


def _symptoms(sample: PriceSample, alone: bool, known: list[Doubt]) -> list[Doubt]:
    """`alone`: whether there are closes only. Moves go on after a limit, which its remedy allows for."""
    locks = any(doubt.kind == "limit_lock" for doubt in known)
    doubts = [d for d in echoes.echo_doubts(sample, at_close=alone) if not (locks and d.effect == BLOCKS)]
    if not _block(doubts) and not locks:
        doubts = ([] if alone else echoes.drawn_opens(sample)) or echoes.fainter_smoothing(sample) or doubts
    if _block(doubts):
        return doubts
    doubts += wide_spread(sample, alone)
    next_close = any(doubt.rule.fill == "next_close" for doubt in known + doubts)
    found = fillers.foretold(sample, next_close) or echoes.early_ranges(sample, next_close)
    return doubts + (found or ([] if next_close or locks else echoes.stale_prices(sample)))


def _block(doubts: list[Doubt]) -> bool:
    return any(doubt.effect == BLOCKS for doubt in doubts)


def _closes_only(bars: Bars) -> Doubt:
    seen = "The close stands for all four prices" if bars.has_open else "There are no opens"
    sentence = f"{seen}, so the first price known after a decision is the next close."
    advice = "Bars with an open, a high and a low allow earlier fills, and stops that fill within a bar."
    return filled_late("closes_only", sentence, advice)
