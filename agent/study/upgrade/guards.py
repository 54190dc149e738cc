"""What the guards need of a model or a predictor of format 1 or 2."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent.core.members import Policies
from agent.dataset.bars import NS_PER_SECOND
from agent.dataset.doubts import BLOCKS, Doubt
from agent.dataset.execution import max_silence
from agent.errors import RunError
from agent.evaluation.findings import Reason
from agent.io.folder import SUMMARY, SUMMARY_FORMAT
from agent.io.storage import read_json
from agent.study.calendar import DAY, TradingCalendar
from agent.study.profile import InstrumentProfile, Profile
from agent.study.run_verdict import RunVerdict
from agent.study.upgrade.summary import todays_summary

_UNKNOWN_RANGE = 8  # standard deviations from the mean: format 1 does not list its features' extremes


def with_profile_and_verdict(facts: Mapping[str, Any], policies: Policies, run: Path) -> dict[str, Any]:
    if "profile" in facts:
        return dict(facts)
    return {**facts, "profile": _profile(facts, policies).to_json(), "verdict": _verdict(run).to_json()}


def _profile(facts: Mapping[str, Any], policies: Policies) -> Profile:
    """Format 2 had each instrument's longest pause, but no trading hours."""
    habits, bar_ns = facts.get("habits", {}), round(facts["bar_seconds"] * NS_PER_SECOND)
    names, mean, scale = facts["features"], policies.mean[0].tolist(), policies.scale.max(0).tolist()
    ranges = {
        name: (habits["lows"][k], habits["highs"][k])
        if habits.get("lows")
        else (mean[k] - _UNKNOWN_RANGE / scale[k], mean[k] + _UNKNOWN_RANGE / scale[k])
        for k, name in enumerate(names)
        if scale[k] and name in ("vol_proxy", *facts["feature_set"]["columns"])
    }
    rhythms, calendar = habits.get("rhythms", {}), TradingCalendar.unknown(bar_ns)
    if seen := min((longest for _, longest, _, _ in rhythms.values()), default=0):
        usual = min(max(1.5 * seen, 5 * DAY if seen > DAY / 3 else 12 * bar_ns), max_silence(bar_ns))
        calendar = TradingCalendar(bar_ns, (), usual, usual)
    instruments = {
        symbol: InstrumentProfile(shortest, longest, phases, stints)
        for symbol, (shortest, longest, phases, stints) in rhythms.items()
    }
    return Profile(calendar, instruments, ranges, bool(scale[names.index("volume_surprise")]))


def _verdict(run: Path) -> RunVerdict:
    """From the run's summary. A model may have been copied without it."""
    with suppress(RunError, KeyError, TypeError):
        summary = todays_summary(read_json(run / SUMMARY, SUMMARY_FORMAT, beside=True))
        findings = summary["findings"]
        doubts = tuple(
            Doubt(doubt["kind"], doubt["sentence"], "", BLOCKS)
            for doubt in summary["doubts"]
            if doubt["kind"] == findings["blocking_doubt"]
        )
        return RunVerdict(Reason(findings["reason"]).outcome, doubts, findings["reason"] == Reason.RUINED)
    return RunVerdict()
