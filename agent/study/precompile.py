"""On a first run, a second process compiles the portfolio and the ledger while the agent trains.

numba compiles one function at a time in a process. The other process only fills the cache that both read,
so no result depends on it: whatever it fails to compile is compiled here when it is needed.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from agent.config import Config
from agent.dataset.universe import Universe
from agent.ledger import account
from agent.study.examine import examine, features_for
from agent.study.outcome import Outcome
from agent.study.plan import Plan
from agent.study.study_data import StudyData

_BARS = 2000


@contextmanager
def compiling_the_account(threads: int) -> Iterator[None]:
    """It waits for the other process on leaving. threads: how many the work within may use."""
    if threads < 2 or not account._run.is_missing_from_cache:
        yield
        return
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],  # `multiprocessing` would run the user's script again
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"},
    ) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()


def small_study() -> None:
    """Ridge on a few generated bars. It calls the compiled functions that any study's backtests do."""
    from agent.dataset.synthetic import generator, hidden_trend, plant  # scipy.signal is slow to load

    universe = Universe((plant(partial(hidden_trend, memory=50), _BARS, 0.05, generator("demo", 0)).bars,))
    config = Config.of({"model.kind": "ridge", "train.folds": 1}).settled(_BARS)
    execution, feature_set, _ = examine(universe, config, features_for(universe, config, {}), {})
    Outcome.of(Plan(StudyData.of(universe, execution, feature_set), config, with_model=False)).assess()


if __name__ == "__main__":
    small_study()
