"""Private: the `isv-agent` command, a thin layer over the public functions."""

from agent.cli.commands import main

__all__ = ["main"]
