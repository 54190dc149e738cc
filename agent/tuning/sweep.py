"""`isv-agent sweep` from end to end: check everything, run the trials, then open the sealed bars once."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent.config import Config, resolve
from agent.config.casting import cast
from agent.config.model_kinds import POLICY_SETTINGS
from agent.config.sources import flatten
from agent.config.table import checked
from agent.dataset.costs import Costs
from agent.dataset.universe import Universe
from agent.errors import RunError, SettingsError
from agent.forecast.kinds import require_parts
from agent.io import formats
from agent.io.folder import SUMMARY, claim
from agent.io.journal import JOURNAL
from agent.io.outputs import plain
from agent.io.progress import Observer
from agent.io.storage import digest, json_files, write_files
from agent.study.connection import check_address
from agent.study.executor import open_executor
from agent.study.record import Record
from agent.study.seal import seal, tuned_yaml
from agent.study.source import Data, Source
from agent.tuning.driver import run_trials, sealed_result
from agent.tuning.report import report_html
from agent.tuning.result import SweepResult
from agent.tuning.search import Search
from agent.tuning.summary import summarise
from agent.tuning.sweep_data import SweepData, read_sweep_data
from agent.tuning.sweep_file import SweepFile, read_sweep_file
from agent.tuning.trials import Finished, TrialLog, best, table

MAX_TRIALS = 100_000

PathLike = str | os.PathLike[str]


def run_sweep(
    file: PathLike,
    data: "Data | None",
    out: PathLike,
    trials: int,
    overrides: Mapping[str, object] | None = None,
    *,
    config: PathLike | None = None,
    ray: str | None = None,
    group: int | None = None,
    observer: Observer,
) -> SweepResult:
    """Run the sweep in `file` up to `trials` trials. If `out` holds its beginning, go on from there."""
    trials, group = _count("--trials", trials), None if group is None else _count("--group", group)
    sweep = read_sweep_file(file)
    settings = _settings(sweep, config, overrides or {})
    check_address(ray)
    folder = Path(out)
    stored = Record.read(folder / JOURNAL / "sweep.json")
    settings = settings if stored is None else stored.continued_with(settings)
    source, everything = read_sweep_data(data, settings, sweep.parameters, stored)
    kinds = sweep.parameters["model.kind"].points() if "model.kind" in sweep.parameters else ()
    configs = [
        source.config.updated({"model.kind": one}) for one in {source.config.model.kind, *(kinds or ())}
    ]
    for one in configs:
        require_parts(one.kinds, None)
    seen = seal(source.universe, source.config)
    for warning in (*sweep.warnings, *source.warnings):
        observer.warn(warning)
    search = Search(sweep, source.config)
    trials = _within(search.limit, trials, observer)
    device, backend = source.config.train.device, None
    if any(one.trains_agent for one in configs):
        from agent.backend import choose  # only now, so that bad input is refused before torch loads

        backend = choose(device if ray is None else "cpu")
    with claim(folder):
        log = TrialLog(folder, {"search": _described(sweep, everything), **everything.record.content()})
        _check_resumable(log.finished, trials, observer)
        with open_executor(ray, device, backend, observer) as executor:
            _note_start(source, seen, observer)
            run_trials(trials, group, search, log, everything.head(len(seen)), executor)
            winner = _winner(log.finished)
            tested = (log.finished[0][0], winner[0])
            sealed = {trial.number: sealed_result(trial, log, everything, executor) for trial in tested}
        summary = summarise(sweep, source, log, winner, sealed, observer.warnings)
        frame = table(log.finished)
        best_yaml = tuned_yaml(everything.config(winner[0]), everything.universe(winner[0]).head(len(seen)))
        page = report_html(summary, frame, sweep.parameters, sealed)
        write_files(folder, {"best.yaml": best_yaml, "report.html": page, **json_files(SUMMARY, summary)})
    return SweepResult(folder, summary, frame)


def _count(option: str, value: object) -> int:
    count = cast(option, value, int)
    if not 1 <= count <= MAX_TRIALS:
        raise SettingsError(f"{option} must lie between 1 and {MAX_TRIALS:,}, not {count:,}.")
    return count


def _settings(sweep: SweepFile, file: PathLike | None, overrides: Mapping[str, object]) -> Config:
    """`--config`, then the sweep file's single values, then the flags."""
    config = resolve(file, sweep.fixed | checked(flatten(overrides)))
    if config.model.kind is None and not sweep.parameters.keys().isdisjoint(POLICY_SETTINGS):
        config = config.updated({"model.kind": "policy"})  # in every trial, even one at their defaults
    return config


def _described(sweep: SweepFile, data: SweepData) -> dict[str, Any]:
    """What may not change on resuming, beside the settings and the bars of trial 0."""
    fingerprints = [universe.fingerprint() for universe in data.universes.values()]
    columns = {"the fingerprint of its columns": digest(fingerprints)[:16]} if len(fingerprints) > 1 else {}
    return plain(sweep.described()) | columns


def _within(limit: int | None, trials: int, observer: Observer) -> int:
    if limit is not None and trials > limit:
        observer.warn(f"This sweep has only {formats.plural(limit, 'trial')}, the defaults included.")
    if limit is not None and trials < limit - 1:
        observer.warn(f"--trials {trials} leaves part of the grid out; with the defaults it takes {limit:,}.")
    return min(trials, limit or trials)


def _check_resumable(finished: list[Finished], trials: int, observer: Observer) -> None:
    if finished and finished[-1][0].number >= trials:
        last = finished[-1][0].number
        raise SettingsError(
            f"This sweep has already run trial {last}, so --trials must be at least {last + 1}."
        )
    if finished:
        observer.note(f"Resuming with {len(finished):,} of {formats.plural(trials, 'trial')} done.")


def _note_start(source: Source, seen: Universe, observer: Observer) -> None:
    costs, sealed = Costs.of(source.config), len(source.universe) - len(seen)
    observer.note(
        f"{source.name}: tuning on {len(seen):,} bars, with {costs}; the last {sealed:,} are sealed."
    )
    if source.config.tuned.last_time is not None:
        observer.warn(
            "These settings come from an earlier sweep. If its winner met the bars that are sealed here, "
            "this is a second look at them, which weakens the verdict."
        )
    if source.config.wandb.mode in ("online", "offline"):
        observer.warn("`isv-agent sweep` does not log to W&B. For that, give its file to `wandb sweep`.")


def _winner(finished: list[Finished]) -> Finished:
    winner = best(finished)
    if winner is None:
        raise RunError(f"Every trial failed; trials.csv says why. The first: {finished[0][1].error}")
    return winner
