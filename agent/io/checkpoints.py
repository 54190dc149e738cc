"""A run's numbered checkpoints. The newest two are kept, so one damaged file loses little."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agent.io.storage import Arrays, DamagedFileError, make_folder, read_arrays, write_arrays

FORMAT = 2
PATTERN = "checkpoint-*.safetensors"
_NAME = re.compile(r"checkpoint-([0-9]+)\.safetensors")


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self._run = run
        self._good: Path | None = None

    def _stored(self) -> dict[int, Path]:
        matches = ((_NAME.fullmatch(path.name), path) for path in self._run.glob(PATTERN))
        return dict(sorted((int(match[1]), path) for match, path in matches if match))

    def save(self, arrays: Arrays, facts: Mapping[str, Any]) -> None:
        """Older checkpoints go only once the new one is on the disk."""
        make_folder(self._run)
        path = self._run / f"checkpoint-{max(self._stored(), default=0) + 1:06d}.safetensors"
        write_arrays(path, FORMAT, arrays, facts)
        self._keep(path, self._good)
        self._good = path

    def latest(self, warn: Callable[[str], None]) -> tuple[Arrays, dict[str, Any]] | None:
        """The newest checkpoint that is whole."""
        paths = list(self._stored().values())
        while paths:
            path = paths.pop()
            try:
                content = read_arrays(path, FORMAT)
            except DamagedFileError as error:
                then = f"Using {paths[-1].name}, the one before." if paths else "Training starts again."
                warn(f"The checkpoint {error} {then}")
            else:
                self._good = path
                return content
        return None

    def keep_latest_only(self) -> None:
        self._keep(self._good)

    def _keep(self, *wanted: Path | None) -> None:
        for path in self._stored().values():
            if path not in wanted:
                path.unlink(missing_ok=True)
