"""What a reader must know before trusting a result, as plain sentences."""

from typing import Any

from agent.account.ensemble import Ensemble
from agent.core.track import RUINED
from agent.io import formats

_NAMED_AT_MOST = 6


def account_notes(ensemble: Ensemble) -> list[str]:
    notes = []
    ruined = sum(bool((t.flags & RUINED).any()) for accounts in ensemble.accounts for t in accounts.values())
    if ruined:
        notes.append(f"{formats.plural(ruined, 'account')} lost everything, and stayed at zero.")
    empty = [str(fold) for fold, accounts in enumerate(ensemble.accounts) if not accounts]
    if empty:
        notes.append(f"With no member left, the ensemble stayed in cash in fold {', '.join(empty)}.")
    return notes


def training_notes(members: dict[str, Any]) -> list[str]:
    """`members` is the summary's block of that name."""
    notes, dropped = [], members["dropped"]
    if dropped:
        named = "; ".join(
            f"fold {member['fold']}, seed {member['seed']}" for member in dropped[:_NAMED_AT_MOST]
        )
        more = "; and more" if len(dropped) > _NAMED_AT_MOST else ""
        notes.append(
            f"Dropped because training diverged: {len(dropped):,} of {members['count']:,} members "
            f"({named}{more}). The results leave them out, and a fold's other seeds share the capital."
        )
    if members["recoveries"]:
        notes.append(
            f"Training diverged {formats.plural(members['recoveries'], 'time')}; "
            "each time, that member went back to its last good snapshot."
        )
    return notes


def beaten_note(summary: dict[str, Any]) -> list[str]:
    """An edge over chance need not be one over a simple rule."""
    better = [
        f"{name.replace('_', '-')} ({formats.number(figures['sharpe'])})"
        for name, figures in summary["baselines"].items()
        if summary["verdict"] == "edge" and figures["sharpe"] > summary["test"]["sharpe"]
    ]
    return (
        [f"On the same bars, a baseline had a higher Sharpe ratio: {' and '.join(better)}."] if better else []
    )
