"""A sweep's memory: what it was started with, the trials asked for, and the scores that came back.

Every file is written whole or not at all, so a kill at any moment leaves a sweep that can go on.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agent.errors import SettingsError
from agent.io.folder import refuse_overwrite
from agent.io.storage import DamagedFileError, make_folder, read_json, write_json
from agent.study.record import Record
from agent.tuning.sweep_file import SweepFile
from agent.tuning.trials import Finished, Group, Score, Trial

FORMAT = 2
FOLDER = "journal"
OUTPUTS = ("trials.csv", "best.yaml", "summary.json", "report.html")
_AGAIN = "Run it as before, or start a new sweep with another --out."


class Journal:
    """Open it while holding the sweep's folder. It refuses to go on with another search."""

    def __init__(self, out: Path, sweep: SweepFile, record: Record) -> None:
        self.folder = out / FOLDER
        self._groups: list[Group] = []
        self._scores: dict[int, Score] = {}
        self._record = {"search": sweep.described(), **record.content()}
        if (self.folder / "sweep.json").exists():
            with self._reading("sweep.json") as stored:
                _check_unchanged(stored["search"], sweep.described())
            self._load()
        else:
            refuse_overwrite(out, (*OUTPUTS, "run.json", f"{FOLDER}/*.json"))

    @property
    def asked(self) -> int:
        return sum(map(len, self._groups))

    def pending(self, trials: int) -> list[Group]:
        """Of the first `trials`, those that were asked for and have no score yet, in their groups."""
        left = ([t for t in g if t.number < trials and t.number not in self._scores] for g in self._groups)
        return [group for group in left if group]

    @property
    def finished(self) -> list[Finished]:
        """By trial number, whatever order they came back in."""
        trials = sorted((trial for group in self._groups for trial in group), key=lambda trial: trial.number)
        return [(trial, self._scores[trial.number]) for trial in trials if trial.number in self._scores]

    def add_round(self, groups: list[Group]) -> None:
        if not self._groups:  # not sooner, so that a sweep that could not start binds the folder to nothing
            self._write("sweep.json", self._record)
        content = {"groups": [[asdict(trial) for trial in group] for group in groups]}
        self._write(f"asked-{self.asked:06d}.json", content)
        self._groups += groups

    def add_scores(self, group: Group, scores: list[Score]) -> None:
        by_number = {trial.number: score for trial, score in zip(group, scores, strict=True)}
        content = {"scores": {number: asdict(score) for number, score in by_number.items()}}
        self._write(f"scores-{group[0].number:06d}.json", content)
        self._scores |= by_number

    def sealed_result(self, number: int) -> dict[str, Any] | None:
        """How that trial did on the sealed bars, if it has met them."""
        name = f"sealed-{number:06d}.json"
        if not (self.folder / name).exists():
            return None
        with self._reading(name) as stored:
            return stored["result"]

    def add_sealed_result(self, number: int, result: Mapping[str, Any]) -> None:
        self._write(f"sealed-{number:06d}.json", {"result": result})

    @property
    def winners_tested(self) -> int:
        """The trials, other than the defaults, that have met the sealed bars."""
        return sum(path.name != "sealed-000000.json" for path in self.folder.glob("sealed-*.json"))

    def _load(self) -> None:
        for path in sorted(self.folder.glob("asked-*.json")):
            with self._reading(path.name) as stored:
                self._groups += [[Trial(**trial) for trial in group] for group in stored["groups"]]
        if sorted(trial.number for group in self._groups for trial in group) != list(range(self.asked)):
            raise DamagedFileError(f"{self.folder} is damaged: one of its asked-*.json files is missing.")
        for path in self.folder.glob("scores-*.json"):
            with self._reading(path.name) as stored:
                self._scores |= {int(number): Score(**score) for number, score in stored["scores"].items()}

    @contextmanager
    def _reading(self, name: str) -> Iterator[dict[str, Any]]:
        try:
            yield read_json(self.folder / name, FORMAT)
        except (KeyError, TypeError, AttributeError, ValueError):
            raise DamagedFileError(f"{self.folder / name} is damaged: part of it is missing.") from None

    def _write(self, name: str, content: Mapping[str, Any]) -> None:
        make_folder(self.folder)
        write_json(self.folder / name, {"format": FORMAT, **content})


def stored_record(out: Path) -> Record | None:
    """What the sweep in this folder began with, if there is one."""
    return Record.read(out / FOLDER / "sweep.json")


def _check_unchanged(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    changes = [
        f"{key} was {before.get(key, 'absent')} and is now {after.get(key, 'absent')}"
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    ]
    if not changes and list(before) != list(after):
        changes = ["its parameters are in another order"]
    if changes:
        raise SettingsError(f"Cannot resume with a changed sweep file: {'; '.join(changes)}. {_AGAIN}")
