"""The public functions. Each imports what it needs when it is called, so that only training loads torch."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from agent.config import resolve
from agent.errors import RunError, SettingsError
from agent.io import folder
from agent.io.memory import memory_explained
from agent.io.progress import Observer
from agent.io.storage import DamagedFileError, read_json
from agent.io.threads import single_threaded_blas
from agent.study.result import Result
from agent.study.source import read_source
from agent.study.upgrade.summary import todays_summary

if TYPE_CHECKING:
    from agent.comparison.compare import Comparison
    from agent.explanation.result import Explanation
    from agent.live.feed import Timestamp
    from agent.live.new_bars import NewBars
    from agent.live.positions import Positions
    from agent.tuning.result import SweepResult

AnyPath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = AnyPath | pd.DataFrame
Settings: TypeAlias = Mapping[str, Any] | None


@memory_explained()
def load(data: Data | None = None, *, settings: Settings = None) -> pd.DataFrame:
    """The bars as training sees them: timestamp, open, high, low, close, volume, then `data.features`.

    Dividends, splits, costs and the traded `price` follow if there are any, then for several `symbol`.
    `data` is a file, a folder, a DataFrame or a dict of them by symbol; None gives the built-in market.
    Of `settings`, the `data` section applies, and the `market` settings that name columns.
    """
    from agent.dataset.reader.long_table import as_frame

    config, observer = resolve(None, settings), Observer()
    source = read_source(data, config)
    for text in source.warnings:
        observer.warn(text)
    return as_frame(source.universe.instruments, source.exact)


@memory_explained()
def train(
    data: Data | None = None,
    out: AnyPath | None = None,
    *,
    settings: Settings = None,
    config: AnyPath | None = None,
    resume: bool = False,
    ray: str | None = None,
    quiet: bool = False,
    model: Any = None,
) -> Result:
    """Train a population, test it walk-forward, and keep everything in the folder `out`.

    With no `data`, the built-in synthetic market. With no `out`, a new folder under `runs/`.
    `settings`, such as `{"train.steps": 500_000}`, override the YAML file `config`.
    `resume` goes on from the folder's last checkpoint. `quiet` hides progress, but not warnings.
    `ray` is a cluster's address, or "local": the members then train there.
    `model` is an estimator with scikit-learn's `fit` and `predict`. The result has the last one fitted.
    """
    from agent.study.precompile import compiling_ahead
    from agent.tuning.wandb_agent import agent_inputs

    if resume and out is None:
        raise SettingsError("resume needs `out`, the folder of the run to go on with.")
    data, config = agent_inputs(data, config)
    resolved = resolve(config, settings)
    if model is not None and not resume:
        resolved = resolved.with_defaults({"model.kind": "estimator"})
    place = folder.new_under(Path("runs"), "run") if out is None else _path(out)
    with compiling_ahead(), Observer(quiet) as observer:
        from agent.study.run import run_study

        place, fitted = run_study(data, place, resolved, resume, observer, ray, estimator=model)
    result = open_run(place)
    result.model = fitted
    return result


def open_run(run: AnyPath) -> Result:
    """The results in a folder that `train` or `backtest` finished."""
    path = _path(run)
    if not folder.occupants(path, [folder.SUMMARY]):
        unfinished = folder.occupants(path, [folder.RECORD])
        raise RunError(f"{path} holds {'an unfinished run. Resume it first' if unfinished else 'no run'}.")
    summary = read_json(path / folder.SUMMARY, folder.SUMMARY_FORMAT, beside=True)
    if not folder.occupants(path, ["equity.csv"]):
        raise RunError(f"{path} has no equity.csv, so it holds neither a run nor a backtest.")
    try:
        result = Result(todays_summary(summary), path)
        repr(result), result.verdict  # format 1 has no checksum, so its damage shows only in use
    except (KeyError, TypeError, ValueError, AttributeError):
        raise DamagedFileError(f"{path / folder.SUMMARY} is damaged: part of it is missing.") from None
    return result


@memory_explained()
def predict(
    run: AnyPath,
    data: Data,
    *,
    settings: Settings = None,
    strict: bool = False,
    accept: Collection[str] = (),
    as_of: "Timestamp | None" = None,
    model: Any = None,
) -> pd.DataFrame:
    """The model's decision at each bar's close: timestamp, direction, target_exposure, conviction, in_sample.

    A universe's model adds `symbol`, and `forecast` comes last. `settings` may hold the sections `data`,
    `market` and `account`. The guards on the feed warn, or with `strict` refuse, but for those in `accept`.
    `as_of` stands in for the clock. `model` is the fitted estimator, if the run's model is your own.
    """
    from agent.live.guards import waivers
    from agent.live.predict import predict as decide

    observer, waived = Observer(), waivers(accept)
    new = _new_bars(run, data, settings, model, observer)
    with single_threaded_blas():
        return decide(new, strict, waived, as_of, observer.warn)


@memory_explained()
def orders(
    run: AnyPath,
    data: Data,
    equity: float,
    positions: "Positions" = None,
    *,
    settings: Settings = None,
    accept: Collection[str] = (),
    as_of: "Timestamp | None" = None,
    model: Any = None,
) -> pd.DataFrame:
    """The orders that take a real account to `predict`'s last targets, in units: a row for each instrument.

    positions: a CSV or a DataFrame of `symbol` and `units`, a dict, or one instrument's units; None is flat.
    A doubtful symbol gets no order, and its `status` names the guard. A doubtful feed raises `DataError`.
    The keyword arguments are as for `predict`.
    """
    from agent.live.guards import waivers
    from agent.live.orders import orders_from_file
    from agent.live.positions import checked_equity, held_units

    observer, given = Observer(), (checked_equity(equity), held_units(positions), waivers(accept))
    new = _new_bars(run, data, settings, model, observer)
    with single_threaded_blas():
        return orders_from_file(new, *given, as_of, observer.warn)


@memory_explained()
def retrain(
    run: AnyPath,
    data: Data,
    out: AnyPath,
    *,
    settings: Settings = None,
    quiet: bool = False,
    model: Any = None,
) -> Result:
    """Judge a run's model on the bars that came since, then train a new one with its settings, in `out`.

    The judgement is the result's `summary["previous"]`. The same call goes on with one that was stopped.
    `model` is the old run's fitted estimator, if it has one. A copy is fitted anew, as the result's `model`.
    """
    old, place = open_run(run), _path(out)
    from agent.live.retrain import retrain as train_again

    with Observer(quiet) as observer, single_threaded_blas():
        place, fitted = train_again(old, data, place, settings, observer, model)
    result = open_run(place)
    result.model = fitted
    return result


@memory_explained()
def backtest(
    run: AnyPath, data: Data, out: AnyPath | None = None, *, settings: Settings = None, model: Any = None
) -> Result:
    """Trade `predict`'s decisions, and judge them on the bars that the model never saw.

    With `out`, the results are written there too. `settings` and `model` are as for `predict`.
    """
    observer = Observer()
    new = _new_bars(run, data, settings, model, observer, search=True)
    from agent.live.backtest import backtest as trade

    with single_threaded_blas():
        return trade(new, observer, None if out is None else _path(out), _path(run))


@memory_explained()
def compare(*runs: AnyPath | Sequence[AnyPath], out: AnyPath | None = None) -> "Comparison":
    """Rank any number of runs or backtests, and test the best against the luck of so many tries.

    They are compared on the judged bars that all of them share. With `out`, a report is written there too.
    """
    from agent.comparison.compare import compare_results

    each: list[Any] = [
        one for given in runs for one in (given if isinstance(given, list | tuple) else [given])
    ]
    results = [one if isinstance(one, Result) else open_run(one) for one in each]
    return compare_results(results, None if out is None else _path(out))


@memory_explained()
def export(run: AnyPath, out: AnyPath) -> list[Path]:
    """Write the model as ONNX, with its specification, into the folder `out`. Returns the files."""
    from agent.study.model import StoredModel

    model = StoredModel.load(_path(run))
    from agent.live.export import export as write

    return write(model, _path(out))


@memory_explained()
def sweep(
    file: AnyPath,
    data: Data | None = None,
    *,
    out: AnyPath,
    trials: int,
    settings: Settings = None,
    config: AnyPath | None = None,
    ray: str | None = None,
    group: int | None = None,
    quiet: bool = False,
) -> "SweepResult":
    """Search the settings in the sweep `file`, then test the winner once on the sealed last fifth.

    The same call resumes a sweep that was stopped. `ray` is a cluster's address, or "local".
    `group` is how many trials train together.
    """
    from agent.study.precompile import compiling_ahead

    with compiling_ahead(), Observer(quiet) as observer, single_threaded_blas():
        from agent.tuning.sweep import run_sweep

        options: dict[str, Any] = {"config": config, "ray": ray, "group": group, "observer": observer}
        return run_sweep(_path(file), data, _path(out), trials, settings or {}, **options)


@memory_explained()
def explain(
    run: AnyPath,
    data: Data | None = None,
    out: AnyPath | None = None,
    *,
    settings: Settings = None,
    ray: str | None = None,
    quiet: bool = False,
    model: Any = None,
) -> "Explanation":
    """Say why a run came out as it did, by retraining its study with one thing changed at a time.

    `data` is needed only if the run's bars have moved, or were a DataFrame. With no `out`, a new folder
    under `runs/`. `settings` may hold `train.device`, `train.steps`, `train.seeds` and `train.folds`.
    The same call resumes one that was stopped. `ray` is a cluster's address, or "local".
    `model` is the fitted estimator of a run that has one.
    """
    from agent.explanation.explain import explain as find_out

    place = folder.new_under(Path("runs"), "explain") if out is None else _path(out)
    with Observer(quiet) as observer, single_threaded_blas():
        return find_out(open_run(run), data, place, settings or {}, ray, observer, model)


def _path(path: AnyPath) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise RunError(f"Expected a path, not {path!r:.60}.")
    return Path(os.path.expanduser(path))


def _new_bars(
    run: AnyPath, data: Data, settings: Settings, model: Any, observer: Observer, search: bool = False
) -> "NewBars":
    from agent.live.new_bars import CHANGEABLE, read_new_bars
    from agent.study.model import StoredModel

    return read_new_bars(
        StoredModel.load(_path(run), model), data, settings, CHANGEABLE, observer.warn, search
    )
