"""A finished sweep as summary.json. The verdict is the winner's on the sealed bars, and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from agent.io import formats
from agent.io.folder import SUMMARY_FORMAT
from agent.io.outputs import plain
from agent.report.sentences.notes import note_text
from agent.study.record import DataRecord
from agent.study.seal import seen_count
from agent.study.source import Source
from agent.study.source_notes import source_notes
from agent.tuning.selection import deflated_sharpe, expected_best, importance
from agent.tuning.sweep_file import SweepFile
from agent.tuning.trials import Finished, TrialLog, table
from agent.version import __version__

CONFIDENT = 0.95  # of the deflated Sharpe ratio


def summarise(
    sweep: SweepFile,
    source: Source,
    log: TrialLog,
    winner: Finished,
    sealed: Mapping[int, Mapping[str, Any]],
    warnings: Sequence[str],
) -> dict[str, Any]:
    """sealed: `sealed_task`'s results by trial number, for the winner and the defaults."""
    finished = log.finished
    scores = [score for _, score in finished if score.objective is not None]
    results = {"winner": _entry(winner, sealed), "defaults": _entry(finished[0], sealed)}
    summary = {
        "format": SUMMARY_FORMAT,
        "verdict": results["winner"]["sealed"]["verdict"],
        "sentence": f"{results['winner']['sealed']['sentence']} {which_trial(results, len(finished))}",
        "notes": [],
        "doubts": results["winner"]["sealed"]["doubts"],
        "method": sweep.method,
        "trials": len(finished),
        "failed_trials": len(finished) - len(scores),
        "deflated_sharpe": deflated_sharpe(winner[1].figures, [s.figures["sharpe_per_bar"] for s in scores]),
        "best_by_luck": expected_best([score.objective or 0.0 for score in scores]),
        "winners_tested": len(set(log.journal.names("sealed-")) - {"sealed-000000"}),
        **results,
        "importance": importance(table(finished), list(sweep.parameters)),
        "data": _data(source),
        "warnings": warnings,
        "version": __version__,
    }
    return plain(summary | {"notes": [*_notes(summary), *map(note_text, source_notes(source))]})


def _data(source: Source) -> dict[str, Any]:
    data, seen = asdict(DataRecord.of(source)), seen_count(len(source.universe))
    del data["path"], data["built_in"]  # a summary gets shared, and a path is private
    last_seen = source.universe.timestamp(seen - 1)
    return data | {"sealed_bars": len(source.universe) - seen, "last_bar_tuned_on": last_seen}


def _entry(finished: Finished, sealed: Mapping[int, Mapping[str, Any]]) -> dict[str, Any]:
    trial, score = finished
    return {
        "trial": trial.number,
        "settings": trial.values,
        "objective": score.objective,
        "traded": bool(score.figures.get("time_in_market")),
        "sealed": sealed[trial.number]["summary"],
    }


def which_trial(summary: Mapping[str, Any], trials: int) -> str:
    """What follows the verdict: which trial won, and how the defaults did."""
    winner, defaults = summary["winner"], summary["defaults"]
    among = f"the best of {formats.plural(trials, 'trial')}"
    which = f"These are the defaults, which were {among}."
    if winner["trial"]:
        theirs = formats.number(defaults["sealed"]["test"]["sharpe"])
        which = (
            f"This is trial {winner['trial']}, {among}; "
            f"on the same bars the defaults have a Sharpe ratio of {theirs}."
        )
    if not winner["traded"]:
        which += " The winner never traded in its trial: cash scores 0, and no trial that traded did better."
    return which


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
    judged, sealed = winner["sealed"]["test"]["bars"], summary["data"]["sealed_bars"]
    if judged < sealed - 1:  # a test share of exactly a fifth may round the other way
        notes.append(f"train.test_share reaches only the last {judged:,} of the {sealed:,} sealed bars.")
    if summary["failed_trials"]:
        notes.append(f"{formats.plural(summary['failed_trials'], 'trial')} failed. trials.csv says why.")
    return notes + winner["sealed"]["notes"]


def setting_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else formats.setting(value) or "none"
