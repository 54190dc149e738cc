"""Subjects for `explain`, made from bars in memory."""

from dataclasses import replace

from agent.config import Config
from agent.dataset.universe import Universe
from agent.explanation.subject import Subject
from agent.study.record import Record
from agent.study.source import Source


def subject_of(instruments, settings=None, terms=None):
    config, universe = Config.of({"train.steps": 3_000_000} | (settings or {})), Universe(tuple(instruments))
    record = replace(Record.of(Source(universe, config, [], "bars"), None), terms=terms or {})
    data, doubts = record.prepare(universe)
    return Subject(data, config, doubts)
