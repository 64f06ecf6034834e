"""Stratified splits in which no participant is in two parts (NARRATE, 5)."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import polars as pl

from xblocks_local.corpus import set_aside
from xblocks_local.corpus.narrate import SPLITS, TIMINGS, Event
from xblocks_local.corpus.tables import Source, describe, require_column
from xblocks_local.corpus.text import fold
from xblocks_local.errors import InputError, some
from xblocks_local.files import StrPath
from xblocks_local.narrate.events import table_events
from xblocks_local.narrate.tables import event_table, written

SHARES = (0.7, 0.15, 0.15)
_STARTS = 20
_MOST_TO_SWAP = 60


def split_events(
    source: Source,
    output: StrPath | None = None,
    *,
    participant_column: str = "participant",
    shares: Sequence[float] = SHARES,
    seed: int = 0,
) -> pl.DataFrame:
    """The source's table with a column `split`, balanced in actions, contexts and awareness levels."""
    if len(shares) != len(SPLITS) or not all(0 < share < np.inf for share in shares):
        raise InputError(f"--shares needs three numbers above 0, for {', '.join(SPLITS)}; not {some(shares)}.")
    table, where = event_table(source), describe(source)
    strata = list(map(_strata, table_events(table, where)))
    people = table[require_column(table, participant_column, where, "--participant-column")].str.strip_chars()
    if blank := table.filter(people == "")["id"].to_list():
        raise InputError(f"{where} names no participant for {some(blank)}. Fill them in.")
    names, person = np.unique(list(map(fold, people)), return_inverse=True)
    if len(names) < len(SPLITS):
        raise InputError(f"Three splits need three participants or more, and {where} has {some(names)}.")

    columns = {name: at for at, name in enumerate(sorted(set().union(*strata)))}
    counts = np.zeros((len(names), len(columns)))
    for row, present in zip(person, strata, strict=True):
        counts[row, [columns[name] for name in present]] += 1
    random = np.random.default_rng(abs(seed))
    tried = (_improved(counts, np.array(shares) / sum(shares), random) for _ in range(_STARTS))
    _, parts = min(tried, key=lambda found: found[0])
    table = set_aside(table, ["split"]).with_columns(split=pl.Series([SPLITS[part] for part in parts[person]]))
    return written(table, source, output)


def _strata(event: Event) -> set[str]:
    """The empty name sorts first, and counts every event."""
    levels = (f"{timing} {level}" for timing in TIMINGS for level in event.levels(timing) or ())
    contexts = (f"context {name}" for name in (*event.context_fine_grained, *event.context_high_level))
    return {"", f"action {event.action}", *contexts, *levels}


def _improved(counts: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> tuple[float, np.ndarray]:
    """From a random start, move or swap participants while that lowers the chi-squared distance from the shares."""
    expected = np.outer(shares, counts.sum(axis=0))
    weights = 1 / expected
    weights[:, 0] *= counts.shape[1] ** 0.5
    parts = random.choice(len(shares), len(counts), p=shares)
    parts[random.choice(len(counts), len(shares), replace=False)] = range(len(shares))
    sums = np.array([counts[parts == part].sum(axis=0) for part in range(len(shares))])
    best, improving = float((weights * (sums - expected) ** 2).sum()), True

    def attempt(moves: dict[int, int]) -> None:
        nonlocal sums, best, improving
        after = sums.copy()
        for person, part in moves.items():
            after[parts[person]] -= counts[person]
            after[part] += counts[person]
        if after[:, 0].all() and (cost := float((weights * (after - expected) ** 2).sum())) < best - 1e-9:
            sums, best, improving = after, cost, True
            parts[list(moves)] = list(moves.values())

    while improving:
        improving = False
        for person, part in product(range(len(counts)), range(len(shares))):
            attempt({person: part})
        for one, other in combinations(random.permutation(len(counts))[:_MOST_TO_SWAP], 2):
            if parts[one] != parts[other]:
                attempt({one: parts[other], other: parts[one]})
    return best, parts
