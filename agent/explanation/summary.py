"""An explanation's summary: its figures, its sentence, and what to try next."""

from collections.abc import Mapping
from typing import Any

from agent.dataset.doubts import BLOCKS, Doubt, condense
from agent.dataset.phrases import duration
from agent.dataset.reader.table import listed
from agent.evaluation.findings import Reason
from agent.explanation.budget import Budget
from agent.explanation.causes import CAUSES, VariantResults
from agent.explanation.planting import memory_of
from agent.explanation.scores import VariantScore
from agent.explanation.subject import Subject
from agent.explanation.variants import COLUMN, FAMILY, MODEST, PLANTED, SHUFFLED, STEPS
from agent.io import formats
from agent.io.folder import SUMMARY_FORMAT
from agent.io.outputs import plain
from agent.report.sentences.conclusion import Conclusion
from agent.version import __version__

_HEADINGS = dict(
    zip(
        CAUSES,
        ("Doubtful data", "An edge", "Many tries", "Costs", "Undertrained", "Too few bars", "Nothing found"),
        strict=True,
    )
)
SIGNIFICANT = 0.05
REUSED = (
    "These studies have reused the run's test bars. Settings or columns that you choose from them need later "
    "bars before their result can be believed."
)
_OVERSIZED = (
    " But the run lost by holding positions that were too large. These studies hold them too, so that may be "
    "all that they show."
)
_SECONDS_A_YEAR = 365.25 * 86_400


def summarise(
    subject: Subject,
    run: Mapping[str, Any],
    results: VariantResults,
    budget: Budget,
    given: Mapping[str, Any],
) -> tuple[dict[str, Any], Conclusion]:
    """run: the summary of the run that is explained. given: the effort that the user asked for."""
    doubt, reason = _doubt(subject, run, results.real), Reason(run["findings"]["reason"])
    oversized = reason.too_large
    lengths = [
        (budget.steps, results.real),
        *((variant.value, score) for variant, score in results.of(STEPS)),
    ]
    summary = {
        "format": SUMMARY_FORMAT,
        "cause": results.cause(
            bool(doubt), run["verdict"] == "edge" and not oversized, reason is Reason.MANY_TRIES
        ),
        "sentence": "",
        "advice": "",
        "p_value": results.p_value,
        "features": results.gains(COLUMN),
        "families": results.gains(FAMILY),
        "carried_by": results.carriers,
        "tradable_up_to_bps": results.dearest(subject.cost_bps),
        "weakest_found": results.weakest,
        "run": {
            "verdict": run["verdict"],
            "sharpe": run["benchmark"]["information_ratio"]
            if run.get("benchmark")
            else run["test"]["sharpe"],
            "cost_bps": subject.cost_bps,
            "kinds": subject.config.kinds,
            **{name: getattr(subject.config.train, name) for name in ("steps", "seeds", "folds")},
        },
        "retrained": {
            "steps": budget.steps,
            "seeds": budget.seeds,
            "folds": budget.folds,
            **_row(results.real),
        },
        "judged": {
            "bars": len(subject.judged),
            "years": subject.years,
            "first_timestamp": subject.dataset.timestamp(subject.judged.start),
            "last_timestamp": subject.dataset.timestamp(-1),
        },
        "costs": [{"cost_bps": bps, **_row(score)} for bps, score in results.ladder(subject.cost_bps)],
        "steps": [{"steps": steps, **_row(score)} for steps, score in lengths],
        "shuffles": [_row(score) for _, score in results.of(SHUFFLED)],
        "planted": [
            {"planted_sharpe": sharpe, **_row(score)}
            for sharpe in results.strengths
            for _, score in results.of(PLANTED, sharpe)
        ],
        "planted_steps": budget.planted_steps,
        "planted_memory_bars": memory_of(subject),
        "version": __version__,
    }
    heading, (body, advice) = _HEADINGS[str(summary["cause"])], _conclusion(summary, doubt)
    if oversized and not doubt:
        body += _OVERSIZED
        advice = "Train again with smaller ones (--account.target_volatility), and explain that run."
    summary["sentence"], summary["advice"] = str(Conclusion(heading, body)), advice
    effort = effort_in_words(subject, budget, len(results.scores), given)
    summary["notes"] = [*_cautions(subject, summary, results), effort, REUSED]
    return plain(summary), Conclusion(heading, body)


def effort_in_words(subject: Subject, budget: Budget, studies: int, given: Mapping[str, Any]) -> str:
    def words(steps: int, seeds: int, folds: int) -> str:
        return f"{formats.plural(folds, 'fold')} of {formats.plural(seeds, 'seed')} and {steps:,} steps"

    if not subject.config.trains_agent:
        return f"The {studies} studies have {formats.plural(budget.folds, 'fold')}."
    train, asked = subject.config.train, subject.config.updated(given).train
    ours, own = (
        words(budget.steps, budget.seeds, budget.folds),
        words(subject.config.steps, train.seeds, train.folds),
    )
    if ours == own:
        return f"The {studies} studies have the run's own {own}."
    fewer = [name for name in ("steps", "seeds", "folds") if getattr(budget, name) < getattr(asked, name)]
    if not fewer:
        return f"As asked, the {studies} studies have {ours}, where the run had {own}."
    return (
        f"To finish in minutes on a CPU, the {studies} studies have fewer {' and '.join(fewer)}: {ours}, "
        f"where the run had {own}. They may miss a faint edge; --train.steps, --train.seeds and "
        "--train.folds set them."
    )


def _row(score: VariantScore) -> dict[str, Any]:
    return {name: value for name, value in vars(score).items() if name not in ("blocks", "doubted")}


def _doubt(subject: Subject, run: Mapping[str, Any], real: VariantScore) -> Doubt | None:
    """What leaves the run without a verdict, if anything does.

    An old run never looked for it. Its edge stands beside a doubt only if the retrained study clears it.
    """
    blocking = [doubt for doubt in subject.doubts if doubt.effect == BLOCKS]
    checked, kind = run["findings"]["bars_checked"], run["findings"]["blocking_doubt"]
    blocked = kind if checked else real.doubted or (run["verdict"] == "edge" and not real.edge)
    if not (blocked and subject.doubts):
        return None
    doubts = condense(blocking or subject.doubts)
    return next((one for one in doubts if one.kind == kind), doubts[0])


def _conclusion(summary: Mapping[str, Any], doubt: Doubt | None) -> tuple[str, str]:
    """What follows the heading of the cause, and the next step."""
    cause, run, judged = summary["cause"], summary["run"], summary["judged"]
    paid, dearest = formats.basis_points(run["cost_bps"]), summary["tradable_up_to_bps"]
    modest = [row["edge"] for row in summary["planted"] if row["planted_sharpe"] == MODEST]
    planted = f"a planted yearly Sharpe ratio of {MODEST:g} was found in {sum(modest)} of {len(modest)} tries"
    span = (
        f"{judged['years']:.1f} years"
        if judged["years"] >= 0.25
        else duration(judged["years"] * _SECONDS_A_YEAR)
    )
    if doubt:
        return (
            f"{doubt.sentence} No figure from this run shows an edge that could be traded.",
            doubt.advice,
        )
    if cause == "edge":
        reach = f"; retrained, it shows at costs of up to {formats.basis_points(dearest)}" if dearest else ""
        return (
            f"the run found one at {paid} an order{reach}, and its p-value against shuffled bars is "
            f"{formats.number(summary['p_value'])}.",
            "Backtest it on later bars before you risk money.",
        )
    if cause == "many_tries":
        return (
            "alone the run would pass, but the best of all its tries on these bars could do as well by luck. "
            "The studies here count no tries.",
            "Backtest it on later bars, which no try has seen.",
        )
    if cause == "costs":
        free = formats.number(summary["costs"][0]["sharpe"])
        reach = (
            f"and still at {formats.basis_points(dearest)} an order"
            if dearest
            else "but it does not hold up at the higher costs that were tried"
        )
        return (
            f"there is an edge at zero cost (a Sharpe ratio of {free}), "
            f"{reach}. The run paid {paid}, and found none.",
            "At the run's own costs it is a close call. Train with more seeds, and judge on later bars."
            if dearest and dearest >= run["cost_bps"]
            else "Trade where it is cheaper, or look for a slower signal in longer bars or other columns.",
        )
    if cause == "undertrained":
        more = summary["steps"][-1]
        return (
            f"with {more['steps']:,} steps, where the run had {run['steps']:,}, there is an "
            f"edge (a Sharpe ratio of {formats.number(more['sharpe'])}).",
            f"Train again with --train.steps={more['steps']}.",
        )
    if cause == "too_few_bars":
        missed = f"in these {span} of tests, {planted}, so a real one could well be missed."
        if weakest := summary["weakest_found"]:
            return (
                f"{missed} The weakest that was found had a ratio of {weakest:g}.",
                "Give a longer history, or many instruments at once. Years count, and finer bars add little.",
            )
        strongest = summary["planted"][-1]["planted_sharpe"]
        return (
            f"{missed} Even one of {strongest:g} was not found every time, though the test is long enough "
            "to show that.",
            "Give a longer history. But short training, or the run's costs and limits, may be hiding an edge "
            "too, so try more steps as well.",
        )
    tried = "even at zero cost or with more steps" if len(summary["steps"]) > 1 else "even at zero cost"
    return (
        f"no edge shows, {tried}, although in these {span} of tests {planted}. "
        "A fainter edge, or one of another shape, could still be missed.",
        "Try other information (--data.features, --data.join) or another market. Tuning would only fit the "
        "noise.",
    )


def _cautions(subject: Subject, summary: Mapping[str, Any], results: VariantResults) -> list[str]:
    cause, notes = summary["cause"], []
    if results.real.edge and subject.learns:
        notes.append(
            f"The result rests on: {listed(summary['carried_by'])}. It is clearly worse without each."
            if summary["carried_by"]
            else "No one family of features or column carries the result: others cover for each."
        )
    if cause == "edge" and summary["p_value"] > SIGNIFICANT:
        notes.append("Some shuffled copies, which hold nothing to find, did as well. The edge may be luck.")
    if cause not in ("doubtful_data", "edge", "many_tries") and summary["p_value"] <= SIGNIFICANT:
        notes.append(
            "No shuffled copy did as well as the real bars. Luck does that one time in 20, and it does not "
            "mean that the account made money."
        )
    if cause != "doubtful_data" and results.real.edge != (cause in ("edge", "many_tries")):
        notes.append(
            f"Retrained here, the run's own study shows {'an' if results.real.edge else 'no'} edge, unlike "
            "the run. Its verdict depends on the training."
        )
    if cause == "costs" and results.shows_edge(STEPS):
        notes.append(
            f"With --train.steps={summary['steps'][-1]['steps']} there is an edge at the run's costs too."
        )
    if summary["planted_steps"] > summary["retrained"]["steps"]:
        steps = summary["planted_steps"]
        notes.append(f"The planted signals had {steps:,} steps, so that short training would not hide them.")
    if not subject.learns:
        notes.append("This model learns nothing from the bars, so ridge looked for the planted trends.")
    if subject.config.trains_agent and not results.of(STEPS):
        notes.append("More steps than the run's were not tried, since a CPU would take too long for them.")
    if subject.judged != subject.tested:
        notes.append(
            f"Only the bars after {subject.config.tuned.last_bar} count: the settings were tuned on the rest."
        )
    if cause != "doubtful_data":
        notes += [f"{doubt.sentence} {doubt.remedy}" for doubt in condense(subject.doubts)]
    return notes
