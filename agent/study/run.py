"""A study from settings to a finished folder. Bad input is refused before anything is written."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from agent.config import Config, to_yaml
from agent.core.members import Member
from agent.errors import RunError, SettingsError
from agent.io import folder
from agent.io.checkpoints import Checkpoints
from agent.io.formats import plural
from agent.io.progress import Observer
from agent.io.storage import write_text
from agent.study.plan import plan_members
from agent.study.record import Record
from agent.study.seal import seal
from agent.study.source import Data, Source, load_source
from agent.study.wandb import track

if TYPE_CHECKING:
    from agent.backend import Backend


@dataclass(frozen=True, eq=False)
class Study:
    """A run that has passed every check. verdict_from: the first bar that no sweep tuned on."""

    out: Path
    source: Source
    record: Record
    members: list[Member]
    verdict_from: int

    @property
    def config(self) -> Config:
        return self.source.config


def run_study(data: "Data | None", out: Path, config: Config, resume: bool, observer: Observer) -> Path:
    """Train, test and write the results. Returns the run's folder, which for a trial lies under `out`."""
    stored = _stored(out, config, observer) if resume else None
    if stored is not None:
        config, data = stored.continued_with(config), stored.data_to_reread() if data is None else data
    elif config.train.trial:
        out = folder.new_under(out, "trial")
    else:
        _refuse_occupied(out)
    study = _plan(data, out, config, stored, observer)
    if stored is not None and os.path.isfile(out / folder.SUMMARY):
        observer.note(f"{out} is already finished.")
        return out

    from agent.backend import choose  # torch takes seconds to load, so bad input is refused before it

    backend = choose(config.train.device)
    with folder.claim(out):
        if stored is None:
            _refuse_occupied(out)  # another process may have come and gone meanwhile
            study.record.save(out)
        write_text(out / folder.CONFIG, to_yaml(study.config.flat()))
        _announce(study, backend, observer)
        try:
            _carry_out(study, backend, observer)
        except SettingsError:  # these settings can never train, so leave the folder free for better ones
            if stored is None:
                for name in (folder.CONFIG, folder.RECORD):
                    (out / name).unlink()
            raise
    return out


def _stored(out: Path, config: Config, observer: Observer) -> Record | None:
    stored = Record.read(out / folder.RECORD)
    if stored is None and config.train.trial:
        raise RunError(f"{out} holds no run. To resume a trial, give its own folder as --out.")
    if stored is None and not folder.occupants(out, folder.RUN_FILES):
        observer.warn(f"There is nothing to resume in {out}, so the run starts from the beginning.")
    return stored


def _refuse_occupied(out: Path) -> None:
    if folder.occupants(out, [folder.RECORD]):
        if folder.occupants(out, [folder.SUMMARY]):
            raise RunError(f"{out} already holds a finished run. Give another --out, or delete the folder.")
        raise RunError(f"{out} already holds an unfinished run. Add --resume, or give another --out.")
    folder.refuse_overwrite(out, folder.RUN_FILES)


def _plan(data: "Data | None", out: Path, config: Config, stored: Record | None, observer: Observer) -> Study:
    source = load_source(data, config)
    if config.train.trial:
        source = replace(source, bars=seal(source.bars, config))
    record = Record.of(source, stored)
    for text in source.warnings:
        observer.warn(text)
    members = plan_members(source.config, len(source.bars))
    return Study(out, source, record, members, _first_untuned(source, observer))


def _first_untuned(source: Source, observer: Observer) -> int:
    """The cut is by time, whatever the fingerprint says: other bars of the same period share its luck."""
    tuned, bars = source.config.tuned, source.bars
    if tuned.last_time is None:
        return 0
    first = int(np.searchsorted(bars.time, tuned.last_time, side="right"))
    observer.note(
        f"These settings were tuned on bars up to {tuned.last_bar}, "
        f"so the verdict rests only on later ones, of which there are {len(bars) - first:,}."
    )
    if tuned.fingerprint not in (None, bars[:first].fingerprint()):
        observer.warn(
            f"The bars up to {tuned.last_bar} are not those that the settings were tuned on. The verdict "
            "still leaves them out. If this market is unrelated, delete the `tuned` section of the settings."
        )
    return first


def _announce(study: Study, backend: "Backend", observer: Observer) -> None:
    train = study.config.train
    observer.note(f"Data: {study.record.data}.")
    observer.note(f"Run: {study.out}")
    observer.note(
        f"Training {train.members:,} members ({plural(train.folds, 'fold')} and the last, "
        f"{plural(train.seeds, 'seed')}) for {train.steps:,} steps each, on {backend.device}."
    )


def _carry_out(study: Study, backend: "Backend", observer: Observer) -> None:
    with ThreadPoolExecutor(1) as pool:
        pool.submit(backend.wake)  # it takes a second or two, so the features are made meanwhile
        from agent.data.features import prepare
        from agent.study.fit import Engine
        from agent.study.publish import publish

        market = prepare(study.source.bars, study.record.features)
    checkpoints = Checkpoints(study.out)
    with track(study.config, study.out, observer.note) as tracker:
        engine = Engine(backend, observer, checkpoints, "Go on with --resume.", diagnostics=True)
        (outcome,) = engine.fit(market, [study.members], study.config)
        tracker.log_training(outcome.trained)
        summary = publish(study, market, outcome, observer)
        checkpoints.keep_latest_only()
        tracker.log_result(summary, study.out / "report.html")
