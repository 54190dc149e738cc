"""The verdict in under 60 words."""

from agent.evaluation.assessment import Assessment
from agent.evaluation.delistings import DELISTING_LOSS
from agent.evaluation.findings import MIN_JUDGED, T_NEEDED, Reason, Verdict
from agent.evaluation.statistics import judged_ratio
from agent.io import formats
from agent.ledger.backtest import Backtest
from agent.report.sentences.advice import ratio_name
from agent.report.sentences.conclusion import Conclusion
from agent.report.sentences.doubts import flaw

_HEADINGS = {"edge": "Edge found", "no_edge": "No edge", "collapsed": "Collapsed"}
_MEANINGS = {
    Reason.SIGNIFICANT: "that is unlikely to be luck",
    Reason.DELISTINGS: f"it is gone if longs that delisted lost another {DELISTING_LOSS:.0%}",
    Reason.NO_TIMING: "its profit may be only the market's drift",
    Reason.NO_PROFIT: "it shows timing, but no reliable profit",
    Reason.NO_PROFIT_OR_TIMING: "it shows neither a reliable profit nor timing",
}


def conclusion(assessment: Assessment) -> Conclusion:
    verdict, summary, costs = assessment.verdict, assessment.summary, _costs(assessment.backtest)
    if verdict.reason is Reason.TOO_FEW_BARS:
        return Conclusion(
            "No edge can be claimed",
            f"fewer than {MIN_JUDGED} bars come after those {assessment.seen}, which prove nothing, so give "
            f"later bars (this run assumed {costs}).",
        )
    terms = f"on {_bars(assessment)}, after {costs}"
    if verdict.reason.too_large:
        heading, loss = _loss(verdict, "benchmark" if summary["benchmark"] else "cash")
        return Conclusion(heading, f"{loss}, {terms}.{' The data is doubtful too.' * bool(verdict.doubt)}")
    result = f"the {ratio_name(summary)} is {formats.number(summary['test'][judged_ratio(summary)])} {terms}"
    if verdict.doubt:
        return Conclusion(
            "Doubtful data", f"{flaw(verdict.doubt)}, so no edge can be claimed. At face value, {result}."
        )
    body = f"{result}; {_meaning(assessment)}."
    if verdict.reason is Reason.SIGNIFICANT and (shorts := assessment.free_shorts):
        body += f" A borrow rate of {formats.percent(shorts.break_even_rate)} undoes it."
    return Conclusion(_HEADINGS[verdict.outcome], body)


def t_text(t: float) -> str:
    """Rounded down where rounding up would print the threshold for a t that missed it."""
    return formats.number(min(t, T_NEEDED - 0.01) if t < T_NEEDED else t)


def _bars(assessment: Assessment) -> str:
    whole = assessment.judged == assessment.backtest.span
    bars = f"{formats.count(len(assessment.judged))} {'unseen bars' if whole else 'bars'}"
    if len(instruments := assessment.summary["instruments"].values()) > 1:
        bars += f" of {formats.plural(sum(one['tested_bars'] > 0 for one in instruments), 'instrument')}"
    return bars if whole else f"{bars} since the last bar {assessment.seen}"


def _costs(backtest: Backtest) -> str:
    dataset = backtest.dataset
    own = [dataset.costs.on(dataset.execution.terms_of(symbol)) for symbol in dataset.symbols]
    words = "each instrument's own fee and slippage"
    if len({(costs.fee_bps, costs.slippage_bps) for costs in own}) == 1:
        words = f"a fee of {own[0].fee_bps:g} bp and slippage of {own[0].slippage_bps:g} bp"
    extras = {
        "commission": dataset.instruments.per_point.any(),
        "carry": any(costs.carry_long or costs.carry_short for costs in own),
        "spread": dataset.bars.spread is not None,
        "funding": dataset.bars.funding is not None,
        "borrow": dataset.bars.borrow is not None,
        "impact": backtest.holdings.impact.any(),
    }
    charged = [name for name, paid in extras.items() if paid]
    more = " and ".join(charged) if len(charged) <= 2 else "other costs"
    return f"{words}, plus {more}" if charged else words


def _loss(verdict: Verdict, other: str) -> tuple[str, str]:
    if verdict.reason is Reason.RUINED:
        return "Ruined", f"the account lost everything by {verdict.ruined_at}, which is no edge"
    cash = f" ({other}: {formats.gain(verdict.cash_return)})" if verdict.cash_return else ""
    returned = f"{formats.gain(verdict.total_return)}{cash}"
    return "No edge at this size", f"the average bar gained, but positions so large returned {returned}"


def _meaning(assessment: Assessment) -> str:
    reason, evidence = assessment.verdict.reason, assessment.verdict.evidence
    if not assessment.summary["test"]["time_in_market"]:
        return "the account never held a position"
    if reason is Reason.FEW_TRADES:
        who = "the median seed" if assessment.seeds else "it"
        return (
            f"{who} closed {formats.plural(evidence.median_seed_trades, 'trade')}, too few to show any skill"
        )
    tries = assessment.verdict.tries
    if reason is Reason.MANY_TRIES and tries:
        chance = formats.p_value(max(tries.p_value or 0, tries.timing_p_value or 0))
        return f"the best of {tries.count:,} tries on these bars could reach that by luck ({chance})"
    meaning = _MEANINGS[reason]
    if reason is Reason.SIGNIFICANT and tries and tries.runs:
        meaning = f"luck is unlikely even in {tries.count:,} tries"
    returns = "excess returns" if assessment.summary["benchmark"] else "net returns"
    needed = "" if reason is Reason.SIGNIFICANT else f"; both must reach {T_NEEDED:g}"
    scores = f"t = {t_text(evidence.t_net)} for {returns}, {t_text(evidence.t_timing)} for timing{needed}"
    return f"{meaning} ({scores})"
