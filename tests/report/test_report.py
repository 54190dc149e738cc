import re
from html.parser import HTMLParser

import numpy as np
import pytest

from agent import constants as c
from agent.evaluation.assessment import assess
from agent.io import formats
from agent.isv.slots import controller_outputs
from agent.report.axes import Axis, Scale, bar_axis
from agent.report.charts import Band, Chart, Dots, Line, Ranking, Region, growth_axis
from agent.report.results import report_html
from agent.report.summary import summarise
from tests.evaluation.scripted import HOUR, START, account, costing, foresight, gapped_bars, study

BARS = gapped_bars(1500, 0)
MARKUP = '</title><b id="theirs">"&\'</b><script>1</script>'


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(re.sub("<style>.*</style>", "", page, flags=re.S))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def page_of(result, title, warnings=(), *more):
    return report_html(result, summarise(result) | {"warnings": list(warnings)}, title, *more, trains=True)


@pytest.fixture(scope="module")
def result():
    return study(BARS, costing(1), script=foresight(BARS))


def test_the_verdict_comes_first_and_the_rest_in_order(result):
    text = Parsed(page_of(result, "bars.csv", ["A column may leak."])).text
    parts = (
        *("Edge found", summarise(result)["sentence"][-60:], "Sharpe ratio", "Equity", "fold 2", "Drawdown"),
        *("A column may leak.", "has no test", "Target exposure", "Statistics", "one bar late", "Kelly"),
        *("From gross to net", "Orders a day", "Leverage", "by year and month", "Horizons"),
        *("By fold", "By seed", "Learning", "Controllers"),
        *(slot.name for slots in controller_outputs().values() for slot in slots),
    )
    for part in parts:
        assert part in text
        text = text[text.index(part) :]


def test_the_page_gives_the_summarys_figures(result):
    text, summary = Parsed(page_of(result, "bars.csv")).text, result.summary
    blocks = (summary["test"], summary["stress"]["one_bar_late"], *summary["baselines"].values())
    for figures in (*blocks, *summary["folds"], *summary["seeds"]):
        assert f"{figures['sharpe']:,.2f}" in text


def test_the_validation_score_shown_is_that_of_the_snapshot_kept_and_the_model_has_none(result):
    kept = result.training.trained.validation[0, :2]  # the first fold's members kept their first snapshot
    text = Parsed(page_of(result, "bars.csv")).text
    assert f"20,480{np.median(kept) * 8766**0.5:.2f}{result.summary['folds'][0]['sharpe']:.2f}" in text
    assert f"(final model)2 of 220,480{formats.MISSING}no test" in text


def test_the_users_text_stays_text(result):
    page = Parsed(page_of(result, MARKUP, [MARKUP], {MARKUP: MARKUP}, {MARKUP: MARKUP}))
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert page.text.count(MARKUP) == 7


def test_control_characters_are_spelt_out():
    assert r"a\x1b\u202e" in Ranking([("a\x1b\u202e", 1, "")]).__html__()


def test_a_ruined_account_shows_no_net_return_and_a_log_scale_owns_up_to_its_zero():
    text = Parsed(page_of(study(BARS, costing(1, max_exposure=20, fee_bps=1000)), "bars.csv")).text
    assert f"Net{formats.MISSING}" in text
    assert "0 at its foot" in growth_axis(np.array([1.0, 20, 0])).title


def test_a_charts_text_stays_text():
    axis = Axis(MARKUP, ticks=[(0, MARKUP)])
    chart = Chart([Dots([1], name=MARKUP)], MARKUP, axis, axis, [Region(0, 9, MARKUP)], [(1, MARKUP)])
    for piece in (chart, Ranking([(MARKUP, 1, MARKUP)], MARKUP)):
        page = Parsed(str(piece.__html__()))
        assert MARKUP in page.text and not {"script", "b"} & {tag for tag, _ in page.tags}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "options", "said"),
    [
        ({}, {"script": lambda window, member: np.full(len(window), c.FLAT)}, "Collapsed"),
        ({}, {"dropped": range(8)}, "8 of 8 members"),
        ({}, {"verdict_from": 1250}, "tuned on: not judged"),
        ({}, {"verdict_from": 1500}, "No edge can be claimed"),
        ({}, {"folds": 1, "seeds": 20}, "By seed (20 rows)"),
        ({"max_exposure": 20, "fee_bps": 1000}, {}, "lost everything"),
    ],
)
def test_awkward_results_still_make_a_clean_page(settings, options, said):
    page = page_of(study(BARS, costing(1, **settings), **options), "bars.csv")
    assert said in Parsed(page).text
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_a_million_bars_make_a_small_page():
    sides = np.random.default_rng(0).choice([-1.0, 1.0], 1000).repeat(1000)
    result = assess(account(gapped_bars(1_000_000, 0, vol=1e-3), costing(0), sides).specs)
    assert len(page_of(result, "bars.csv").encode()) < 500_000  # a tenth of what is promised


def heights(series):
    x, y = series.points()
    across, up = Scale(Axis(), x, 0, 100), Scale(Axis(low=-100, high=100), y, -100, 100)
    return [float(top) for top in re.findall(r",(-?[\d.]+)", series.path(across, up))]


@pytest.mark.parametrize("kind", [Line, Band])
def test_thinning_keeps_a_single_bars_spike(kind):
    values = np.zeros(100_000)
    values[[12_345, 54_321, 70_000]] = 90, -80, np.nan
    drawn = heights(kind(values))
    assert (min(drawn), max(drawn)) == (-80, 90) and len(drawn) < 210


@pytest.mark.parametrize(
    ("axis", "data", "labels"),
    [
        (Axis(), [0.93, 1.22], ["1", "1.1", "1.2"]),
        (Axis(), [0, 2.1e6], ["0", "500k", "1M", "1.5M", "2M"]),
        (Axis(log=True), [0, 1, 1200], ["1", "10", "100", "1,000"]),
        (Axis(), [0, 0], ["-0.04", "-0.02", "0", "0.02", "0.04"]),
    ],
)
def test_ticks_are_round(axis, data, labels):
    assert [label for _, label in Scale(axis, np.array(data, float), 0, 1).ticks(5)] == labels


def test_dates_stand_at_the_first_bar_after_the_calendar_turns():
    assert bar_axis(START + HOUR * np.arange(24 * 200)).ticks[0] == (28 * 24, "2021-02")
    assert bar_axis(START + 24 * HOUR * np.arange(2000)).ticks[0] == (362, "2022")


def test_formats():
    assert [formats.gain(x) for x in (0.1234, -0.00456, 0, None)] == [
        "+12.3%",
        "-0.46%",
        "0.0%",
        formats.MISSING,
    ]
    assert formats.number(-0.001) == "0.00" and formats.basis_points(0.04123) == "0.0412 bp"
