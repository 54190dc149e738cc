"""The bits of `Holdings.flags`: what happened to an instrument's order, or to its position after it."""

STOPPED = 1  # a stop closed the position before the next time
COOLING = 2  # a cooldown forced Hold
KELLY_BOUND = 4  # a position was wanted, under a cap below max_exposure
WARMING_UP = 8  # that cap came from the Kelly warm-up
RUINED = 16  # equity is 0 from the next time on
WAITED = 32  # the order did not fill by the next time
