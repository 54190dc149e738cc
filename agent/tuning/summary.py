"""A finished sweep as summary.json. The verdict is the winner's on the sealed bars, and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from agent.evaluation import formats
from agent.runs.record import DataRecord
from agent.runs.source import Source
from agent.tuning.objective import seen_count
from agent.tuning.selection import deflated_sharpe, expected_best, importance
from agent.tuning.sweep_file import SweepFile
from agent.tuning.trials import Finished, table

FORMAT = 1
CONFIDENT = 0.95  # of the deflated Sharpe ratio


def summarise(
    sweep: SweepFile,
    source: Source,
    finished: Sequence[Finished],
    winner: Finished,
    sealed: Mapping[int, Mapping[str, Any]],
    winners_tested: int,
) -> dict[str, Any]:
    """sealed: `sealed_test`'s results by trial number, for the winner and the defaults."""
    scores = [score for _, score in finished if score.objective is not None]
    seen = seen_count(len(source.bars))
    results = {"winner": _entry(winner, sealed), "defaults": _entry(finished[0], sealed)}
    summary = {
        "format": FORMAT,
        "verdict": results["winner"]["sealed"]["verdict"],
        "sentence": _sentence(results["winner"], results["defaults"], len(finished)),
        "notes": [],
        "method": sweep.method,
        "trials": len(finished),
        "failed_trials": len(finished) - len(scores),
        "deflated_sharpe": deflated_sharpe(winner[1].figures, [s.figures["sharpe_per_bar"] for s in scores]),
        "best_by_luck": expected_best([score.objective or 0.0 for score in scores]),
        "winners_tested": winners_tested,
        **results,
        "importance": importance(table(finished), list(sweep.parameters)),
        "data": asdict(DataRecord.of(source))
        | {
            "sealed_bars": len(source.bars) - seen,
            "last_bar_tuned_on": str(source.bars[:seen][-1:].stamps()[0]),
        },
    }
    return summary | {"notes": _notes(summary)}


def _entry(finished: Finished, sealed: Mapping[int, Mapping[str, Any]]) -> dict[str, Any]:
    trial, score = finished
    return {
        "trial": trial.number,
        "settings": trial.values,
        "objective": score.objective,
        "sealed": sealed[trial.number]["summary"],
    }


def _sentence(winner: Mapping[str, Any], defaults: Mapping[str, Any], trials: int) -> str:
    among = f"the best of {formats.plural(trials, 'trial')}"
    if winner["trial"] == 0:
        return f"{winner['sealed']['sentence']} These are the defaults, which were {among}."
    theirs = formats.number(defaults["sealed"]["test"]["sharpe"])
    return (
        f"{winner['sealed']['sentence']} This is trial {winner['trial']}, {among}; "
        f"on the same bars the defaults have a Sharpe ratio of {theirs}."
    )


def _notes(summary: Mapping[str, Any]) -> list[str]:
    winner, notes = summary["winner"], []
    ours, theirs = (summary[name]["sealed"]["test"]["sharpe"] or 0.0 for name in ("winner", "defaults"))
    if summary["winners_tested"] > 1:
        notes.append(
            f"This sweep was extended, and {summary['winners_tested']} winners have now met the sealed bars. "
            "Each look weakens the verdict: confirm it on later bars."
        )
    if winner["objective"] > 0 and summary["deflated_sharpe"] < CONFIDENT:
        notes.append(
            f"The winner's objective of {formats.number(winner['objective'])} could be the luck of many "
            f"tries: its deflated Sharpe ratio is under {CONFIDENT:g}."
        )
    if winner["trial"] and ours <= theirs:
        notes.append("On the sealed bars, the winner did no better than the defaults.")
    if summary["failed_trials"]:
        notes.append(f"{formats.plural(summary['failed_trials'], 'trial')} failed. trials.csv says why.")
    return notes + winner["sealed"]["notes"]


def short_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The main figures as (label, text), for a terminal or a notebook."""

    def both(entry: Mapping[str, Any]) -> str:
        objective, sealed = entry["objective"], entry["sealed"]["test"]["sharpe"]
        return f"objective {formats.number(objective)}, sealed Sharpe {formats.number(sealed)}"

    winner, failed = summary["winner"], summary["failed_trials"]
    mattered = [row["setting"] for row in summary["importance"] if row["mattered"]]
    return [
        ("Trials", f"{summary['trials']:,} ({summary['method']}{f', {failed:,} failed' if failed else ''})"),
        (f"Winner (trial {winner['trial']})", both(winner)),
        ("Defaults", both(summary["defaults"])),
        ("Deflated Sharpe", f"{formats.number(summary['deflated_sharpe'])} (convincing from {CONFIDENT:g})"),
        ("Mattered", ", ".join(mattered) or "no setting, beyond chance"),
        *((key, setting_text(value)) for key, value in winner["settings"].items()),
    ]


def setting_text(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4g}"
