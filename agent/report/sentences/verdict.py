"""The verdict in under 60 words."""

from typing import NamedTuple

from agent.dataset.dataset import Dataset
from agent.evaluation.assessment import Assessment
from agent.evaluation.delistings import DELISTING_LOSS
from agent.evaluation.findings import MIN_JUDGED, T_NEEDED, Reason, Verdict
from agent.io import formats
from agent.report.sentences.doubts import flaw

_HEADINGS = {"edge": "Edge found", "no_edge": "No edge", "collapsed": "Collapsed"}
_MEANINGS = {
    Reason.SIGNIFICANT: "that is unlikely to be luck",
    Reason.DELISTINGS: f"it is gone if longs that delisted lost another {DELISTING_LOSS:.0%}",
    Reason.NO_TIMING: "its profit may be only the market's drift",
    Reason.NO_PROFIT: "it shows timing, but no reliable profit",
    Reason.NO_PROFIT_OR_TIMING: "it shows neither a reliable profit nor timing",
}


class Conclusion(NamedTuple):
    """A page shows the heading above the body. A terminal and a summary have them as one sentence."""

    heading: str
    body: str

    def __str__(self) -> str:
        return f"{self.heading}: {self.body}"


def conclusion(assessment: Assessment) -> Conclusion:
    verdict, costs = assessment.verdict, _costs(assessment.dataset)
    if verdict.reason is Reason.TOO_FEW_BARS:
        return Conclusion(
            "No edge can be claimed",
            f"fewer than {MIN_JUDGED} bars come after those {assessment.seen}, which prove nothing, so give "
            f"later bars (this run assumed {costs}).",
        )
    terms = f"on {_bars(assessment)}, after {costs}"
    if verdict.reason.too_large:
        heading, loss = _loss(verdict)
        return Conclusion(heading, f"{loss}, {terms}.{' The data is doubtful too.' * bool(verdict.doubt)}")
    result = f"the Sharpe ratio is {formats.number(assessment.summary['test']['sharpe'])} {terms}"
    if verdict.doubt:
        return Conclusion(
            "Doubtful data", f"{flaw(verdict.doubt)}, so no edge can be claimed. At face value, {result}."
        )
    body = f"{result}; {_meaning(verdict)}."
    if verdict.reason is Reason.SIGNIFICANT and (shorts := assessment.free_shorts):
        body += f" A {formats.percent(shorts.break_even_rate)} borrow rate would undo it."
    return Conclusion(_HEADINGS[verdict.outcome], body)


def t_text(t: float) -> str:
    """Rounded down where rounding up would print the threshold for a t that missed it."""
    return formats.number(min(t, T_NEEDED - 0.01) if t < T_NEEDED else t)


def _bars(assessment: Assessment) -> str:
    bars = f"{formats.count(len(assessment.judged))} unseen bars"
    if len(instruments := assessment.summary["instruments"].values()) > 1:
        bars += f" of {formats.plural(sum(one['tested_bars'] > 0 for one in instruments), 'instrument')}"
    return (
        bars
        if assessment.judged == assessment.backtest.span
        else f"{bars} since the last bar {assessment.seen}"
    )


def _costs(dataset: Dataset) -> str:
    own = [dataset.costs.on(dataset.execution.terms_of(symbol)) for symbol in dataset.symbols]
    words = "each instrument's own fee and slippage"
    if len({(costs.fee_bps, costs.slippage_bps) for costs in own}) == 1:
        words = f"a fee of {own[0].fee_bps:g} bp and slippage of {own[0].slippage_bps:g} bp"
    extras = {
        "unit fees": dataset.instruments.per_point.any(),
        "carry": any(costs.carry_long or costs.carry_short for costs in own),
        "spread": dataset.bars.spread is not None,
        "funding": dataset.bars.funding is not None,
        "borrow": dataset.bars.borrow is not None,
    }
    charged = [name for name, paid in extras.items() if paid]
    return f"{words}, plus {', '.join(charged)}" if charged else words


def _loss(verdict: Verdict) -> tuple[str, str]:
    if verdict.reason is Reason.RUINED:
        return "Ruined", f"the account lost everything by {verdict.ruined_at}, which is no edge"
    cash = f" (cash: {formats.gain(verdict.cash_return)})" if verdict.cash_return else ""
    returned = f"{formats.gain(verdict.total_return)}{cash}"
    return "No edge at this size", f"the average bar gained, but positions so large returned {returned}"


def _meaning(verdict: Verdict) -> str:
    evidence = verdict.evidence
    if verdict.reason is Reason.FEW_TRADES:
        trades = formats.plural(evidence.median_seed_trades, "trade")
        return f"the median seed closed {trades}, too few to show any skill"
    return (
        f"{_MEANINGS[verdict.reason]} (t = {t_text(evidence.t_net)} for net returns, "
        f"{t_text(evidence.t_timing)} for timing; both must reach {T_NEEDED:g})"
    )
