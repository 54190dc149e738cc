"""Trading hours are learned from timestamps, and silence is counted in them."""

import numpy as np
import pandas as pd
import pytest

from agent.study.calendar import DAY, HOUR, TradingCalendar


def at(text):
    return pd.Timestamp(text).value


def learned(timestamps, bar_ns):
    return TradingCalendar.of(timestamps.as_unit("ns").asi8, bar_ns)


def test_a_weekend_is_no_silence():
    calendar = learned(pd.bdate_range("2024-01-01", periods=60), DAY)
    assert calendar.silence(at("2024-05-03"), at("2024-05-06 12:00")) == 12 * HOUR  # Friday to Monday noon
    assert not calendar.is_overdue(at("2024-05-03"), at("2024-05-07 23:00"))  # Monday may be a holiday
    assert calendar.is_overdue(at("2024-05-03"), at("2024-05-08 01:00"))


@pytest.mark.parametrize(("closed", "holiday"), [(5, 5), (30, 1)])
def test_a_week_off_is_a_holiday_and_a_month_is_a_hole(closed, holiday):
    days = pd.bdate_range("2023-01-02", periods=400).delete(range(100, 100 + closed))
    assert learned(days, DAY).holiday == holiday * DAY


@pytest.mark.parametrize("bars", [600, 6000])
def test_a_market_that_never_shuts_has_no_holidays(bars):
    calendar = learned(pd.date_range("2024-01-01", periods=bars, freq="5min"), HOUR // 12)
    assert not calendar.is_overdue(at("2024-05-04 12:00"), at("2024-05-04 12:25"))
    assert calendar.is_overdue(at("2024-05-04 12:00"), at("2024-05-04 12:30"))
    after = np.array([at("2024-05-04 12:20"), at("2024-05-04 13:00")])
    assert calendar.missing(np.full(2, at("2024-05-04 12:00")), after).tolist() == [0, 11]
