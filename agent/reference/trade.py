"""Trained members trading jobs as one account each, in float64."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from agent.core.jobs import DECIDES, Job, Traded
from agent.core.members import Policies
from agent.core.records import NUMBERS, Kelly, Seed
from agent.core.trading import SLICE_BARS, Ledgers, Part, SlicedTrading
from agent.dataset.features import Market
from agent.dataset.steps import STEP
from agent.reference.seed_account import NOTHING
from agent.reference.trader import Choice, Trader

BLOCK = 512  # decisions whose choices are worked out together
SLICE_JOBS = 4


class Trading(SlicedTrading):
    def _capacity(self) -> tuple[int, int]:
        # Every job gets whole slices, so that its blocks, and with them its bits, are its own affair.
        return SLICE_JOBS, SLICE_JOBS * SLICE_BARS

    def _trade(self, parts: list[Part], seeds: NDArray[Any], kelly: NDArray[Any]) -> Ledgers:
        rows, accounts = [], []
        with torch.device(self.device):
            for part, seed, sums in zip(parts, seeds.tolist(), kelly.tolist(), strict=True):
                job = self.jobs[part.job]
                trader = Trader(self.policies, job.member)
                trader.account.seed, trader.account.kelly = Seed(*seed), Kelly(*sums)
                rows += follow(self.market, trader, job, part)
                accounts.append(trader.account)
        numbers, codes = np.split(np.array(rows).T, [len(NUMBERS)])
        seeds, kelly = np.array([one.seed for one in accounts]), np.array([one.kelly for one in accounts])
        return Ledgers(seeds, kelly, numbers, codes.astype(np.int8))


def trade(market: Market, policies: Policies, jobs: Sequence[Job], device: torch.device) -> list[Traded]:
    """All of `Trading` in one call."""
    return Trading(market, policies, jobs, device).results()


def follow(market: Market, trader: Trader, job: Job, part: Part) -> list[tuple[float, ...]]:
    """A row for each bar: its `Numbers`, then its `Codes`."""
    account, bars, cues = trader.account, job.rows[part.start : part.stop], job.cues[part.start : part.stop]
    deciding, last = bars.start + np.flatnonzero(cues & DECIDES), job.rows[-1]
    # An account can look only a few ways to the networks, so each way that occurs is run over a block.
    known: dict[tuple[float, float, float], list[Choice]] = {}
    rows: list[tuple[float, ...]] = []
    choice, decided = (0, 0, 0.0), 0
    for bar, cue, step in zip(
        bars, cues.tolist(), market.steps[bars.start : bars.stop].tolist(), strict=True
    ):
        vol, exposure = step[STEP.vol], account.exposure
        if cue & DECIDES:
            if not decided % BLOCK:
                known, features = {}, market.features[deciding[decided : decided + BLOCK]]
            inputs = account.inputs(vol)
            if inputs not in known:
                known[inputs] = trader.choices(features, inputs)
            choice, decided = known[inputs][decided % BLOCK], decided + 1
        direction, target, flags = account.decide(*choice, vol, cue)
        net, closing, turnover, events = account.settle(step, cue) if bar < last else NOTHING
        rows.append((exposure, target, net, closing, turnover, account.conviction, direction, flags | events))
    return rows
