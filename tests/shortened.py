"""The command, with training cut to a few ticks and sweeps to a few trials, for the manual's examples."""

from collections.abc import Callable

from agent.cli import main
from agent.core.shape import Shape
from agent.tuning import sweep

TICKS, TRIALS = 2, 2


def shorten(patch: Callable[[object, str, object], None]) -> None:
    run_sweep = sweep.run_sweep

    def short_sweep(file, data, out, trials, *more, **options):
        return run_sweep(file, data, out, min(int(trials), TRIALS), *more, **options)

    patch(Shape, "ticks", lambda shape, steps: TICKS)
    patch(sweep, "run_sweep", short_sweep)


if __name__ == "__main__":
    shorten(setattr)
    main()
