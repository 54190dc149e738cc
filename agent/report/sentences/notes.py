"""The notes on a result in words."""

from agent.dataset.reader.table import listed
from agent.evaluation import findings
from agent.io.formats import gain, number, percent, plural

_NAMED_AT_MOST = 6
_ADJUSTED = {
    "none": "be as traded, so dividends are paid and splits applied",
    "splits": "allow for splits already, so only dividends are paid",
    "all": "allow for dividends and splits already, so neither is applied",
}


def note_text(note: findings.Note) -> str:
    match note:
        case findings.AccountsRuined(count):
            whose = "The account" if count is None else plural(count, "account")
            return f"{whose} lost everything, and stayed at zero."
        case findings.FoldsInCash(folds):
            return f"With no member left, the account stayed in cash in fold {', '.join(map(str, folds))}."
        case findings.GrowthCapped(growth):
            return (
                f"Equity grew {growth:,.0f} times over, which no real market allows: suspect the data. "
                "Gains beyond that are not compounded, and no total return is given."
            )
        case findings.CoarseLots(capital, symbols, fewest, needed):
            named = f" in {listed(symbols, _NAMED_AT_MOST)}" if symbols else ""
            return (
                f"A capital of {capital:,.0f} is too small to hold these positions: a full one is under "
                f"{needed} lots{named}, and as little as {fewest:.2g}. Rounding changes them much, and one "
                f"under a lot is never held. It takes about {capital * needed / fewest:,.0f}, or a smaller "
                "`lot` in market.terms."
            )
        case findings.VolumeNotInUnits(symbols):
            named = f" of {listed(symbols, _NAMED_AT_MOST)}" if symbols else ""
            return (
                f"The volume{named} is not in units of the instrument, as in currencies and CFDs, so no "
                "impact is charged there. If it counts contracts, give their `multiplier` in market.terms."
            )
        case findings.LimitsBroken(shares):
            named = ", and ".join(
                f"{name} in {percent(share)} of the decisions" for name, share in shares.items()
            )
            return f"Too little could trade to keep {named}."
        case findings.ImplausibleSharpe(sharpe):
            return (
                f"A yearly Sharpe ratio of {number(sharpe)} is too good to be real in almost any market. "
                "Look for a flaw in the prices, a feature that knows the future or a missing cost before you "
                "trade."
            )
        case findings.ProfitInFewBars(share, largest, bars):
            moves = "largest move" if largest == 1 else f"{largest:,} largest moves"
            return (
                f"The profit rests on a few bars: {_share(share)} comes from the {moves} among {bars:,}. "
                "Check that those prices could be had."
            )
        case findings.ProfitInOneHour(share, hours, utc):
            named = " or ".join(f"{hour:02}:00" for hour in hours) + " UTC" * utc
            return (
                f"The profit rests on one hour of the day: {_share(share)} comes from the bars stamped in "
                f"the hour from {named}. Check the spread at that hour."
            )
        case findings.ProfitLostToDelay(left):
            remains = f"only {left:.0%}" if left >= 0.005 else "none"
            return (
                f"The profit rests on a single bar of delay: with every order one bar late, {remains} of it "
                "is left. It needs fills as prompt as the test's, at prices that were really on offer."
            )
        case findings.ProfitInFewInstruments(share, symbols, instruments):
            return (
                f"A few instruments carry the result: {len(symbols):,} of {instruments:,} earned "
                f"{percent(share)} of the gain ({listed(symbols, _NAMED_AT_MOST)})."
            )
        case findings.VolatilityOffTarget(volatility, target, relative):
            what = "tracking error" if relative else "volatility"
            why = "took more risk than on the bars before"
            if volatility < target:
                why = "had a weak forecast, was often flat, or met a limit"
            return (
                f"The {what} was {percent(volatility)} a year against a target of {percent(target)}: "
                f"the account {why}."
            )
        case findings.FreeLeverage(leverage):
            return (
                f"The account was long {leverage:.1f} times its equity on average, and borrowed for nothing. "
                f"Each 1% of interest would take {percent(leverage / 100)} a year from its return over cash. "
                "Set --account.cash_rate, or for futures set `funded` to false in market.terms."
            )
        case findings.FreeShorts(rate):
            return (
                f"The profit rests on shorts that paid nothing to borrow: a borrow rate of {percent(rate)} a "
                "year would undo it. Set --market.carry_short or --market.borrow_column, or for futures set "
                "`funded` to false in market.terms."
            )
        case findings.NoDelistings():
            return (
                "No instrument ever delists. If these were chosen because they still trade, survivorship "
                "flatters every long position, the baselines' too."
            )
        case findings.ClosedInHalt(symbols, change):
            return (
                f"{listed(symbols, _NAMED_AT_MOST)} fell silent and later traded again. Each position was "
                "closed at its last price, which a halt does not allow. Holding on to the next close would "
                f"have changed equity by about {gain(change)}."
            )
        case findings.BetterBaselines(sharpes, relative):
            named = ", ".join(f"{name.replace('_', '-')} ({number(one)})" for name, one in sharpes.items())
            some = "a baseline" if len(sharpes) == 1 else f"{len(sharpes)} baselines"
            ratio = "information" if relative else "Sharpe"
            return f"On the same bars, {some} had a higher {ratio} ratio: {named}."
        case findings.MembersDropped(dropped, members):
            named = "; ".join(f"fold {fold}, seed {seed}" for fold, seed in dropped[:_NAMED_AT_MOST])
            more = "; and more" * (len(dropped) > _NAMED_AT_MOST)
            return (
                f"Dropped because training diverged: {len(dropped):,} of {members:,} members "
                f"({named}{more}). The results leave them out, and a fold's other seeds share the capital."
            )
        case findings.MembersRecovered(recoveries):
            return (
                f"Training diverged {plural(recoveries, 'time')}; each time, that member went back to its "
                "last good snapshot."
            )
        case findings.DoubtsWaived(kinds):
            named = "every kind" if "all" in kinds else ", ".join(kinds)
            return f"data.trust waives doubts of {named}: no such flaw was looked for, or mended."
        case findings.PricesAdjusted(adjusted, instruments):
            whose = "" if instruments is None else f" of {plural(instruments, 'instrument')}"
            return f"The prices{whose} were taken to {_ADJUSTED[adjusted]} (data.adjusted={adjusted})."
    raise TypeError(f"{type(note).__name__} has no sentence.")


def _share(share: float) -> str:
    return "all of it" if share >= 0.995 else f"{share:.0%} of it"
