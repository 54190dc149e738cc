"""A whole account on a GPU run. It is worked out on the host."""

from agent.reference.portfolio import run

__all__ = ["run"]
