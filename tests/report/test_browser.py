import pytest

import agent
from tests.report.browser import CHROMIUM, chromium
from tests.report.studies import KINDS
from tests.tuning import tiny

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")]
FILE = "<b>bars & more.csv"
CUT_OFF_LABELS = """[...document.querySelectorAll('svg text')].filter(text => {
    const box = text.getBoundingClientRect();
    return box.width && (box.left < 0 || box.right > innerWidth);
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    agent.load()[:6000].to_csv(folder / FILE, index=False)
    settings = {"train.steps": 150_000, "train.folds": 2, "train.seeds": 1, "market.fee_bps": 0.5}
    return agent.train(folder / FILE, folder / "run", settings=settings, quiet=True)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_report_opens_with_no_errors_and_no_requests(tab, run, width):
    report = run.folder / "report.html"
    tab.open(report, width)
    assert tab.errors == []
    assert len(tab.requests) == 1 and tab.requests[0].endswith("/report.html")
    assert tab.evaluate("document.querySelector('h1').innerText") == FILE
    assert run.summary["sentence"][-60:] in tab.evaluate("document.querySelector('section').innerText")
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    marks = "[...document.querySelectorAll('.plot > svg')].map(s => s.querySelector('.line, .band'))"
    widths = f"{marks}.map(mark => mark.getBoundingClientRect().width)"
    assert len(tab.evaluate(widths)) >= 15 and min(tab.evaluate(widths)) > 100


@pytest.fixture(scope="module")
def pages(made, run, tmp_path_factory):
    """By kind, the folder of every sort of page."""
    folder, bars = tmp_path_factory.mktemp("pages"), agent.load()[:8000]
    with pytest.warns(UserWarning, match="trained or validated"):
        backtest = agent.backtest(run, bars, folder / "backtest")
    comparison = agent.compare(*map(made, ("one", "doubted", "ruined", "idle")), out=folder / "compare")
    sweep = tiny.sweep(tiny.sweep_file(folder), bars[:2000], folder / "sweep", 4)
    effort = {"train.steps": 4096, "train.folds": 1}
    explanation = agent.explain(run, out=folder / "explain", settings=effort, quiet=True)
    results = {"backtest": backtest, "compare": comparison, "sweep": sweep, "explain": explanation} | {
        kind: made(kind) for kind in KINDS
    }
    return {kind: result.folder for kind, result in results.items()}


@pytest.mark.parametrize(("width", "dark"), [(1280, False), (1280, True), (390, False), (320, True)])
@pytest.mark.parametrize("kind", [*KINDS, "backtest", "compare", "sweep", "explain"])
def test_every_page_fits_the_window_and_stands_alone(tab, pages, kind, width, dark):
    tab.open(pages[kind] / "report.html", width, dark)
    tab.evaluate("document.querySelectorAll('details').forEach(folded => folded.open = true) || 0")
    assert tab.errors == [] and len(tab.requests) == 1
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate(CUT_OFF_LABELS) == []
    assert (tab.evaluate("getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)") == dark


def test_a_notebooks_chart_leaves_the_notebook_as_it_was(tab, run, tmp_path):
    page = tmp_path / "notebook.html"
    page.write_text(
        f'<!doctype html><meta charset="utf-8"><svg><path d="M0 0h9v9"/></svg>{run._repr_html_()}'
    )
    tab.open(page)
    fills = "[...document.querySelectorAll('svg path')].map(path => getComputedStyle(path).fill)"
    theirs, *ours = tab.evaluate(fills)
    assert tab.errors == [] and theirs == "rgb(0, 0, 0)" and set(ours) == {"none"}


def test_the_browser_would_notice_an_error_and_a_request(tab, tmp_path):
    page = tmp_path / "broken.html"
    page.write_text('<!doctype html><svg><path d="M nan"/></svg><img src="missing.png">')
    tab.open(page)
    assert any("attribute d" in error["entry"]["text"] for error in tab.errors)
    assert (tmp_path / "missing.png").as_uri() in tab.requests
