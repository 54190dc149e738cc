"""The README and the docs: their links lead somewhere, and their examples run.

A page's `python` blocks, and the `isv-agent` lines of its `sh` blocks, run in order in one folder. It holds
bars.csv, new_bars.csv (those that follow), all_bars.csv (both), a run in runs/first, and sweeps/. A `yaml`
or `csv` block whose first line is `# NAME` is saved there under that name.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import agent
from tests.helpers import ROOT, bars_frame
from tests.shortened import shorten

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = sorted((ROOT / "docs" / "recipes").glob("*.md"))
_BLOCK = re.compile(r"^```(python|sh|bash|yaml|csv)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_OUR_COMMAND = re.compile(r"(\.venv/bin/)?isv-agent ")
_NEEDS_A_SERVICE = re.compile(r"--ray|--wandb\.mode")


def examples(page):
    """(language, code) for each thing to run."""
    for language, code in _BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("python", "yaml", "csv"):
            yield language, code
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if _OUR_COMMAND.match(line) and not _NEEDS_A_SERVICE.search(line):
                yield "sh", line.removeprefix(".venv/bin/")


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *RECIPES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    folder, bars = tmp_path_factory.mktemp("workplace"), bars_frame(4000)
    bars["signal"] = bars.volume.rolling(5, min_periods=1).mean()
    bars[:2500].to_csv(folder / "bars.csv", index=False)
    bars[2500:].to_csv(folder / "new_bars.csv", index=False)
    bars.to_csv(folder / "all_bars.csv", index=False)
    shutil.copytree(ROOT / "sweeps", folder / "sweeps")
    settings = {"train": {"steps": 4096, "folds": 1, "seeds": 2}}
    agent.train(folder / "bars.csv", folder / "runs" / "first", settings=settings, quiet=True)
    return folder


def run_in_shell(line):
    ours = f'isv-agent() {{ {shlex.quote(sys.executable)} -m tests.shortened "$@"; }}'
    if line.startswith(
        "isv-agent orders"
    ):  # the clock stands at the last bar's close, unless the line sets it
        line = line.replace("orders", "orders --as-of 2020-01-14T21:20Z", 1)
    script = ["bash", "-o", "pipefail", "-c", f"{ours}\nequity=50000\n{line}"]
    ended = subprocess.run(script, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert ended.returncode == 0, f"{line}\n{ended.stderr}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, workplace, tmp_path, monkeypatch):
    folder, names = shutil.copytree(workplace, tmp_path / "here"), {}
    monkeypatch.chdir(folder)
    shorten(monkeypatch.setattr)
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            run_in_shell(code)
        elif named := re.match(r"# (\S+\.(?:yaml|csv))\n", code):
            (folder / named[1]).write_text(code)
