"""What an explanation has done so far, so that the same command goes on from there."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from agent.errors import RunError
from agent.explanation.budget import Budget
from agent.explanation.scores import Score
from agent.explanation.variants import Variant
from agent.io import folder
from agent.io.checkpoints import Checkpoints
from agent.io.storage import DamagedFileError, read_json, write_json

FILE, FORMAT = "explain.json", 2
_CHECKPOINTS = ".explain-checkpoints"


def identity(*facts: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


@dataclass
class Journal:
    """of: the `identity` of the run and the settings that it is for."""

    out: Path
    of: str
    budget: Budget
    scores: dict[Variant, Score] = field(default_factory=dict)

    @classmethod
    def read(cls, out: Path, of: str) -> "Journal | None":
        """The one in `out`, if any. A folder that holds other results is refused."""
        if not os.path.isfile(out / FILE):
            folder.refuse_overwrite(out, folder.RUN_FILES)
            return None
        content = read_json(out / FILE, FORMAT)
        try:
            scores = {Variant(*variant): Score(**score) for variant, score in content["scores"]}
            journal = cls(out, content["of"], Budget(**content["budget"]), scores)
        except (KeyError, TypeError, ValueError):
            raise DamagedFileError(f"{out / FILE} is damaged: part of it is missing.") from None
        if journal.of != of:
            raise RunError(f"{out} already explains another run, or with other settings. Give another --out.")
        return journal

    def checkpoints(self, batch: Sequence[Variant]) -> Checkpoints:
        return Checkpoints(self.out / _CHECKPOINTS / identity({"batch": batch})[:16])

    def add(self, batch: Sequence[Variant], scores: Sequence[Score]) -> None:
        self.scores.update(zip(batch, scores, strict=True))
        self.save()
        shutil.rmtree(self.out / _CHECKPOINTS, ignore_errors=True)

    def save(self) -> None:
        scores = [(variant, asdict(score)) for variant, score in self.scores.items()]
        content = {"format": FORMAT, "of": self.of, "budget": asdict(self.budget), "scores": scores}
        write_json(self.out / FILE, content)
