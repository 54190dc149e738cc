from functools import cache

import pytest

from tests.report.studies import KINDS


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """The `Result` of each kind of scripted study, made once."""
    return cache(lambda kind: KINDS[kind](tmp_path_factory.mktemp("made") / kind))
