"""What the user sees while a sweep runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from agent.io import formats
from agent.io.progress import Observer
from agent.tuning.journal import Journal
from agent.tuning.trials import best


class Progress:
    """A bar over the trials, a line for each group that ends, and a bar for each sealed test."""

    def __init__(self, journal: Journal, trials: int, observer: Observer) -> None:
        self._journal, self._observer = journal, observer
        self._label, self._done, self._total = "Trials", len(journal.finished), trials

    def show(self, in_hand: float) -> None:
        """`in_hand`: how much of the work that is running is done, in trials."""
        self._observer.progress(self._label, min((self._done + in_hand) / self._total, 0.99))

    def scored(self) -> None:
        finished = self._journal.finished
        self._done, leader = len(finished), best(finished)
        failed = sum(score.objective is None for _, score in finished)
        line = f"{self._done:,} of {formats.plural(self._total, 'trial')} done" + (
            f", {failed:,} failed" if failed else ""
        )
        if leader is not None:
            line += f"; the best is trial {leader[0].number}, objective {formats.number(leader[1].objective)}"
        self._observer.progress(self._label, self._done / self._total)
        self._observer.note(f"{line}.")

    @contextmanager
    def testing(self, trial: int) -> Iterator[None]:
        who = f"the winner, trial {trial}," if trial else "the defaults"
        self._observer.note(f"Testing {who} on the sealed bars.")
        self._label, self._done, self._total = "Sealed test", 0, 1
        yield
        self._observer.progress(self._label, 1)
