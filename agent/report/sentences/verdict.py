"""The verdict in words."""

from collections.abc import Sequence
from typing import NamedTuple

from agent.dataset.dataset import Dataset
from agent.dataset.doubts import BLOCKS, Doubt, condense
from agent.evaluation.assessment import Assessment
from agent.evaluation.findings import MIN_JUDGED, T_NEEDED, Reason, Verdict
from agent.io import formats

_HEADINGS = {"edge": "Edge found", "no_edge": "No edge", "collapsed": "Collapsed"}
_MEANINGS = {
    Reason.SIGNIFICANT: "that is unlikely to be luck",
    Reason.NO_TIMING: "the profit cannot be told from riding the market's drift",
    Reason.NO_PROFIT: "it times the market, but shows no reliable profit",
    Reason.NO_PROFIT_OR_TIMING: "it shows neither a reliable profit nor timing",
}


class Conclusion(NamedTuple):
    """A page shows the heading above the body. A terminal and a summary have them as one sentence."""

    heading: str
    body: str

    def __str__(self) -> str:
        return f"{self.heading}: {self.body}"


def conclusion(assessment: Assessment) -> Conclusion:
    verdict, summary, costs = assessment.verdict, assessment.summary, _costs(assessment.dataset)
    if verdict.reason is Reason.TOO_FEW_BARS:
        return Conclusion(
            "No edge can be claimed",
            f"fewer than {MIN_JUDGED} bars come after those {assessment.seen}, which prove nothing, so give "
            f"later bars (this run assumed {costs}).",
        )
    bars, doubted = _bars(assessment), ""
    result = f"the Sharpe ratio is {formats.number(summary['test']['sharpe'])} on {bars}, after {costs}"
    if verdict.doubt:
        doubted = f"{verdict.doubt.sentence} No edge can be claimed."
    if verdict.reason.too_large:
        heading, loss = _loss(verdict)
        also = f" Doubtful data: {doubted}" * bool(doubted)
        return Conclusion(heading, f"{loss} (on {bars}, after {costs}).{also}")
    if doubted:
        return Conclusion("Doubtful data", f"{doubted} Taken at face value, {result}.")
    break_even = _break_even(summary["stress"]["break_even_cost_bps"])
    return Conclusion(_HEADINGS[verdict.outcome], f"{result}; {_meaning(verdict)}; {break_even}.")


def sentence(assessment: Assessment) -> str:
    doubts = shown_doubts(assessment)
    if not doubts or not assessment.judged or assessment.verdict.doubt:
        return str(conclusion(assessment))
    first, *others = doubts
    more = f" There {'are' if len(others) > 1 else 'is'} {formats.plural(len(others), 'more doubt')}."
    doubt = f"A doubt about the data: {first.sentence} {first.remedy}"
    return f"{conclusion(assessment)} {doubt}{more * bool(others)}"


def shown_doubts(assessment: Assessment) -> Sequence[Doubt]:
    """One of each kind. One that would block an instrument's own verdict, but not the account's, says so."""
    doubts = [*assessment.inherited, *assessment.doubts]
    if assessment.judged and not assessment.verdict.doubt:
        doubts = [doubt.outweighed() if doubt.effect == BLOCKS else doubt for doubt in doubts]
    return condense(doubts)


def t_text(t: float) -> str:
    """Rounded down where rounding up would print the threshold for a t that missed it."""
    return formats.number(min(t, T_NEEDED - 0.01) if t < T_NEEDED else t)


def _bars(assessment: Assessment) -> str:
    judged, bars = assessment.judged, f"{formats.count(len(assessment.judged))} unseen bars"
    if len(instruments := assessment.summary["instruments"].values()) > 1:
        bars += f" of {formats.plural(sum(one['tested_bars'] > 0 for one in instruments), 'instrument')}"
    if judged != assessment.backtest.span:
        bars += (
            f" (only those after {assessment.ends(range(judged.start))[1]}, the last bar {assessment.seen})"
        )
    return bars


def _costs(dataset: Dataset) -> str:
    own = {dataset.costs.on(dataset.execution.terms_of(symbol)) for symbol in dataset.symbols}
    words = str(own.pop()) if len(own) == 1 else "each instrument's own fee and slippage"
    extras = {
        "its fee for each unit": dataset.instruments.per_point.any(),
        "half the quoted spread": dataset.bars.spread is not None,
        "funding": dataset.bars.funding is not None,
    }
    more = " and ".join(name for name, charged in extras.items() if charged)
    return f"{words}, plus {more}" if more else words


def _loss(verdict: Verdict) -> tuple[str, str]:
    if verdict.reason is Reason.RUINED:
        return "Ruined", (
            f"the account lost everything by {verdict.ruined_at}, which is no edge, whatever it earned before"
        )
    cash = f" where cash returned {formats.gain(verdict.cash_return)}" if verdict.cash_return else ""
    return "No edge at this size", (
        f"its positions are so large that it returned {formats.gain(verdict.total_return)}{cash}, although "
        "the average bar gained"
    )


def _meaning(verdict: Verdict) -> str:
    evidence = verdict.evidence
    if verdict.reason is Reason.FEW_TRADES:
        trades = formats.plural(evidence.median_seed_trades, "trade")
        return f"the median seed closed {trades}, too few to show any skill"
    return (
        f"{_MEANINGS[verdict.reason]} (t = {t_text(evidence.t_net)} for net returns and "
        f"{t_text(evidence.t_timing)} for timing, where both must reach {T_NEEDED:g})"
    )


def _break_even(bps: float | None) -> str:
    if bps is None:
        return "there is no break-even cost"
    if bps <= 0:
        return f"it would not profit even at zero cost (its break-even cost is {formats.basis_points(bps)})"
    return f"its break-even cost is {formats.basis_points(bps)}"
