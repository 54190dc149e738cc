"""Fuzzes bars, universes, side files, terms, positions and settings.

Damaged input must be read soundly, or refused with our error.
A case fails on any other exception, on a warning from NumPy or pandas, on bars that break their promises,
or after 10 seconds of CPU time. It needs the checkout, whose tests write the undamaged files.

    python -m benchmarks.fuzz --minutes 10
    python -m benchmarks.fuzz --case 1234      one case again, with its traceback
"""

import argparse
import faulthandler
import itertools
import signal
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.fuzzing import run_case

HANG_SECONDS = 10


class Hang(BaseException):
    """Not an Exception, so that nothing under test can swallow it."""


def hang(*_: object) -> None:
    raise Hang


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time")
    parser.add_argument("--first", type=int, default=0, help="the first case")
    parser.add_argument("--case", type=int)
    arguments = parser.parse_args()
    faulthandler.enable()
    signal.signal(signal.SIGPROF, hang)
    outcomes: Counter[str] = Counter()
    failures: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.case is not None:
            print(run_case(arguments.case, Path(folder)))
            return
        deadline = time.process_time() + 60 * arguments.minutes
        for case in itertools.takewhile(
            lambda _: time.process_time() < deadline, itertools.count(arguments.first)
        ):
            signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
            try:
                outcomes[run_case(case, Path(folder))] += 1
            except KeyboardInterrupt:
                break
            except (Exception, Hang) as error:
                frames = traceback.extract_tb(error.__traceback__)
                frame = next((f for f in frames[::-1] if "/agent/" in f.filename), frames[-1])
                place = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
                failures[place] += 1
                if failures[place] == 1:
                    print(f"case {case}: {place}: {str(error)[:150]!r}", flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{outcomes.total() + failures.total():,} cases, {failures.total()} failures")
    print(f"in {time.process_time() / 60:.1f} minutes of CPU time")
    print(", ".join(f"{outcome}: {count:,}" for outcome, count in sorted(outcomes.items())))
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
