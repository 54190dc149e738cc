"""The advice in words, and its command as a line for a shell."""

import shlex
from collections.abc import Mapping
from typing import Any

from agent.evaluation.findings import Advice, Command, Diagnosis, NextStep, Verdict
from agent.evaluation.statistics import judged_ratio, smallest_sharpe
from agent.io import formats
from agent.report.sentences.notes import note_text

_STEPS = {
    NextStep.GIVE_LATER_BARS: "Give later bars",
    NextStep.MEND_DATA: "Once that is mended, run it again",
    NextStep.REDUCE_SIZE: "Train with smaller positions",
    NextStep.USE_BASELINE: "To trade the baseline that did better and has an edge",
    NextStep.TRAIN_LONGER: "The learning curve was still rising, so train for longer",
    NextStep.TRADE: "To follow it, ask for the next orders",
    NextStep.RETRAIN: "To learn from these bars too, retrain",
    NextStep.EXPLAIN: "To find out whether the cause is costs, short training or too few bars",
    NextStep.USE_OWN_BARS: "This market's signal was planted, so try your own bars",
    NextStep.CONFIRM: "Confirm it on later bars before you trade",
}
_BEFORE_COSTS = {
    Diagnosis.FEW_TRADES: "but it hardly traded, as happens when no signal repays the costs",
    Diagnosis.NO_SIGNAL: "so these trades would show no edge even if they were free",
    Diagnosis.NO_TIMING: "but it lacks timing, which lower costs would not mend",
    Diagnosis.COSTS: "so costs ate a signal",
    Diagnosis.AUTOCORRELATION: "but its gains come in runs, which makes them weaker evidence",
}


def advice_text(advice: Advice, verdict: Verdict, summary: Mapping[str, Any], alone: bool = True) -> str:
    """The sentences that lead up to the command. Unless `alone`, it does not repeat a doubt or a note."""
    sentences = [_diagnosis(advice.diagnosis, verdict, summary)]
    if verdict.doubt and alone:
        sentences.append(verdict.doubt.advice)
    if advice.better and (alone or verdict.outcome != "edge"):
        sentences.append(note_text(advice.better))
    if advice.better and advice.better.trainable and advice.step is not NextStep.USE_BASELINE:
        kind = advice.better.trainable[0]
        sentences.append(f"For a full report on {kind}, train with --model.kind={kind}.")
    return " ".join([*filter(None, sentences), f"{_STEPS[advice.step]}:"])


def command_line(command: Command, paths: Mapping[str, str] | None = None) -> str:
    """Quoted for a POSIX shell. paths: by placeholder, those that are known."""
    known = {name: f"./{path}" if path.startswith("-") else path for name, path in (paths or {}).items()}
    arguments = (known.get(argument, argument) for argument in command.arguments)
    flags = (f"--{key}={formats.setting(value)}" for key, value in command.settings.items())
    return shlex.join(["isv-agent", command.name, *arguments, *flags])


def ratio_name(summary: Mapping[str, Any]) -> str:
    return "information ratio" if summary.get("benchmark") else "Sharpe ratio"


def _diagnosis(diagnosis: Diagnosis, verdict: Verdict, summary: Mapping[str, Any]) -> str:
    test, account = summary["test"], summary["account"]
    ratio = ratio_name(summary)
    stresses = (summary["stress"][name] for name in ("before_costs", "double_cost", "one_bar_late"))
    sharpes = [figures[judged_ratio(summary)] for figures in stresses]
    match diagnosis:
        case Diagnosis.TOO_FEW_BARS:
            return "No bar was left to judge on."
        case Diagnosis.DOUBTFUL_DATA if doubt := verdict.doubt:
            return f"The result may come of a flaw in the data ({doubt.kind})."
        case Diagnosis.TOO_LARGE if leverage := account["max_leverage"]:
            return (
                f"Its positions reached {leverage:,.1f} times its equity, more than it could bear at these "
                "costs."
            )
        case Diagnosis.TOO_LARGE:
            return "Its positions had ruined it before the judged bars began."
        case Diagnosis.DELISTINGS:
            return "It was long in instruments that delisted. State what holders got, as delisting_return."
        case Diagnosis.MANY_TRIES:
            return "Alone it would pass, but each try on the same bars gives luck another chance."
        case Diagnosis.NOTHING:
            free, double, late = ("lost to ruin" if one is None else formats.number(one) for one in sharpes)
            return f"The {ratio} is {free} before costs, {double} at double the costs, and {late} a bar late."
        case Diagnosis.NEVER_TRADED:
            or_lots = ", or could not afford a lot" if account["capital"] else ""
            why = f"It found no trade that it expected to repay the costs{or_lots}"
        case _:
            why = f"Before costs the {ratio} is {formats.number(sharpes[0])}, {_BEFORE_COSTS[diagnosis]}"
    bars, smallest = formats.plural(test["bars"], "bar"), formats.number(smallest_sharpe(test))
    return f"{why}. On {bars}, a ratio under {smallest} cannot be told from luck."
