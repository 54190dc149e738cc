"""Finds a user's feature that knows the future.

In real markets no honest feature has a rank correlation much above 0.15 with a return that is still to come,
once the returns already seen are allowed for. This finds a column that is shifted the wrong way, a label, a
centred average, a turning point marked on its own bar, a zigzag, and a slower timeframe merged at its start.
It also finds, by their exact arithmetic, a scaling or a mean return that was fitted on the whole file.
It cannot find a faint leak, such as a figure that was revised later.
"""

from agent.dataset.leaks.finding import Leak, find_leaks, find_pooled_leaks

__all__ = ["Leak", "find_leaks", "find_pooled_leaks"]
