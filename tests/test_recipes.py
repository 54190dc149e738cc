"""Each recipe runs as it is written, from its files to orders, with training cut short.

For `docs/recipes/some-name.md`, `tests/recipes/some_name.py` has `write(folder)`, which generates the files
that the page starts from, and `check(folder)`, which looks at what its commands left. The bars end
yesterday, so that `orders` takes them as fresh. Blocks run as in the manual's test; a command may end in `>
FILE`.
"""

import re
import shlex
from importlib import import_module

import pytest

from tests.helpers import command
from tests.shortened import shorten
from tests.test_manual import RECIPES, examples


@pytest.mark.slow
@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.stem)
def test_it_runs(page, tmp_path, monkeypatch):
    recipe, names = import_module(f"tests.recipes.{page.stem.replace('-', '_')}"), {}
    recipe.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    shorten(monkeypatch.setattr)
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            line, _, file = code.partition(" > ")
            ended = command(*shlex.split(line, comments=True)[1:])
            assert ended.code == 0, f"{code}\n{ended.err}"
            if file:
                (tmp_path / file.split()[0]).write_text(ended.out)
        elif named := re.match(r"# (\S+\.(?:yaml|csv))\n", code):
            (tmp_path / named[1]).write_text(code)
    recipe.check(tmp_path)
