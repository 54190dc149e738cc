"""A sweep's loop: ask for a round of trials, train them in groups, and record their scores."""

from collections.abc import Sequence
from typing import Any

from agent.config import Config
from agent.config.table import SETTINGS
from agent.errors import IsvAgentError, RunError
from agent.io import formats
from agent.io.outputs import csv_bytes
from agent.io.storage import atomic, make_folder, write_files
from agent.study.executor import Executor, WorkerDiedError
from agent.study.upgrade.journals import todays_sealed_result
from agent.training.diagnostics import write_diagnostics
from agent.tuning.scoring import group_task, sealed_task
from agent.tuning.search import Search
from agent.tuning.sweep_data import SweepData
from agent.tuning.trials import Group, Trial, TrialLog, TrialScore, best, table

GPU_MEMBERS = 1024  # enough to hide a population's start-up; it splits itself to fit the card
CPU_MEMBERS, CPU_TRIALS = 32, 8
ROUND = 4096  # trials asked for at once, where no trial depends on another
BAYES_ROUNDS = 8  # at the least, since each round learns only from those before it


def sizes(trials: int, method: str, config: Config, executor: Executor, group: int | None) -> tuple[int, int]:
    """The trials in a round and in a group. `group` is the user's choice of the second, if any."""
    members = config.train.folds * config.train.seeds
    suited = GPU_MEMBERS // members if executor.on_gpu else min(CPU_MEMBERS // members, CPU_TRIALS)
    size = group or max(suited, 1)
    at_once = max(ROUND, size)
    if method == "bayes":
        at_once = size * executor.workers
        if group is None:
            at_once = min(at_once, -(-trials // BAYES_ROUNDS))
    # Only a GPU's scores are the same to the bit in any group, so only there does the cluster decide it.
    if group is None and executor.on_gpu:
        size = min(size, -(-min(at_once, trials) // executor.workers))
    return at_once, size


def split(trials: Sequence[Trial], size: int) -> list[Group]:
    """Groups of at most `size` trials, which agree on all but their ISV values and their seed."""
    alike: dict[tuple[Any, ...], Group] = {}
    for trial in trials:
        shape = (v for key, v in trial.values.items() if not SETTINGS[key].slot and key != "train.seed")
        alike.setdefault(tuple(shape), []).append(trial)
    return [same[start : start + size] for same in alike.values() for start in range(0, len(same), size)]


def run_trials(
    trials: int, group: int | None, search: Search, log: TrialLog, data: SweepData, executor: Executor
) -> None:
    """Score each of the first `trials` that the log has no score for."""
    at_once, size = sizes(trials, search.method, data.record.config, executor, group)
    while log.pending(trials) or log.asked < trials:
        if not log.pending(trials):
            numbers = range(log.asked, min(log.asked + at_once, trials))
            log.add_round(split(search.ask(numbers, log.finished), size))
        groups = log.pending(trials)
        while groups:
            groups = _score_groups(groups, trials, log, data, executor)
    _write_table(log)  # a kill may have come between the last scores and their rows


def sealed_result(trial: Trial, log: TrialLog, data: SweepData, executor: Executor) -> dict[str, Any]:
    """The result of `sealed_task`. No trial meets the sealed bars twice, even in a resumed sweep."""
    task = sealed_task(trial)
    if task.name not in log.journal:
        who = f"the winner, trial {trial.number}," if trial.number else "the defaults"
        executor.observer.note(f"Testing {who} on the sealed bars.")
        for _, future in executor.run([task], data, log.journal, "Sealed test", 0, 1):
            log.journal.write(task.name, {"result": future.result()})
    return log.journal.read(task.name, lambda stored: todays_sealed_result(stored["result"]))


def _score_groups(
    groups: list[Group], trials: int, log: TrialLog, data: SweepData, executor: Executor
) -> list[Group]:
    """Returns the trials of the groups that failed, to be run alone, so that one fault costs one trial."""
    tasks, again = [group_task(group, log.journal) for group in groups], []
    for index, future in executor.run(tasks, data, log.journal, "Trials", len(log.finished), trials):
        group, error = groups[index], future.exception()
        if isinstance(error, RunError) and not isinstance(error, WorkerDiedError):
            raise error  # a full disk, a busy card or a signal is no trial's fault, and the sweep can resume
        if error and len(group) > 1:
            again += [[trial] for trial in group]
            continue
        results = [(_failure(group[0], error), None)] if error else future.result()
        for trial, (_, history) in zip(group, results, strict=True):
            if history is not None:
                make_folder(folder := log.journal.folder.with_name("trials") / f"{trial.number:06d}")
                with atomic(folder / "diag.jsonl") as partial:
                    write_diagnostics(partial, history)
        log.add_scores(group, [score for score, _ in results])
        _write_table(log)
        executor.observer.note(_progress(log, trials))
    return again


def _failure(trial: Trial, error: BaseException) -> TrialScore:
    why = str(error) if isinstance(error, IsvAgentError) else f"{type(error).__name__}: {error}"
    why = " ".join(why.split())[:500]
    if trial.number == 0:
        raise RunError(f"The defaults cannot be trained, so no trial would mean anything. {why}")
    return TrialScore(error=why)


def _write_table(log: TrialLog) -> None:
    write_files(log.journal.folder.parent, {"trials.csv": csv_bytes(table(log.finished))})


def _progress(log: TrialLog, trials: int) -> str:
    finished = log.finished
    line = f"{len(finished):,} of {formats.plural(trials, 'trial')} done"
    if failed := sum(score.objective is None for _, score in finished):
        line += f", {failed:,} failed"
    if leader := best(finished):
        line += f"; the best is trial {leader[0].number}, objective {formats.number(leader[1].objective)}"
    return f"{line}."
