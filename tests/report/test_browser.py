import pytest

import agent
from tests.report.browser import CHROMIUM, chromium

pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")]
FILE = "<b>bars & more.csv"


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
    widths = "[...document.querySelectorAll('svg')].map(s => s.querySelector('.line, .band').getBBox().width)"
    assert len(tab.evaluate(widths)) >= 15 and min(tab.evaluate(widths)) > 100


def test_the_browser_would_notice_an_error_and_a_request(tab, tmp_path):
    page = tmp_path / "broken.html"
    page.write_text('<!doctype html><svg><path d="M nan"/></svg><img src="missing.png">')
    tab.open(page)
    assert any("attribute d" in error["entry"]["text"] for error in tab.errors)
    assert (tmp_path / "missing.png").as_uri() in tab.requests
