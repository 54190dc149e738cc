import shlex
import tomllib

import pytest

from agent.io.extras import EXTRAS, install_command
from tests.helpers import ROOT


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_hint_installs_what_the_extra_would(extra):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert shlex.split(install_command(extra)) == ["pip", "install", *declared[extra]]


def test_nothing_sends_users_to_an_index_for_this_package():
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("agent/**/*.py")):
        text = path.read_text(encoding="utf-8").replace("'", "").replace('"', "")
        assert "pip install isv-agent" not in text, path
