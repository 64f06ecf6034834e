"""A data set's statistics: NARRATE's Table 2, and the label and language panels of its Figure 3."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from scipy.stats import mannwhitneyu

from xblocks_local.corpus.narrate import SPLITS, TIMINGS, Event
from xblocks_local.corpus.narrate_spans import LEVELS
from xblocks_local.corpus.tables import Source, describe
from xblocks_local.errors import InputError
from xblocks_local.files import StrPath
from xblocks_local.lexicon import analyse_lexicon
from xblocks_local.narrate.events import participants, read_events
from xblocks_local.parsing import check_outputs, write_outputs
from xblocks_local.parsing.material import NothingToAnalyse

# The stop list has these, and the paper's contrast is in "spatial and control terms".
_SPATIAL = ("front", "back", "behind", "side", "move", "go")


@dataclass(frozen=True)
class Stats:
    """`lengths` has a row for each explanation; `test` is empty unless both timings occur."""

    splits: pl.DataFrame
    labels: pl.DataFrame
    awareness: pl.DataFrame
    lengths: pl.DataFrame
    test: pl.DataFrame
    words: pl.DataFrame


def narrate_stats(
    source: Source,
    output: StrPath | None = None,
    *,
    splits: Source | None = None,
    participant_column: str | None = None,
    clean: bool = False,
) -> Stats:
    """Count a NARRATE folder's events, or a table's. `output` takes each table as CSV, and the figure."""
    events = read_events(source, splits=splits, clean=clean)
    people = participants(events, participant_column)
    if participant_column and not people:
        raise InputError(f"No event of {describe(source)} has a {participant_column!r}. Check --participant-column.")
    explanations = [(e.id, e.split, timing, e.text(timing)) for e in events for timing in TIMINGS if e.text(timing)]
    texts = pl.DataFrame(explanations, dict.fromkeys(("id", "split", "timing", "text"), pl.String), orient="row")
    lengths = texts.select(pl.exclude("text"), words=pl.col("text").str.count_matches(r"\S+"))
    parts = {name or "none": [e for e in events if e.split == name] for name in (*SPLITS, "")} | {"total": events}
    used = {name: part for name, part in parts.items() if part and (name != "none" or len(part) < len(events))}
    kinds: dict[str, Callable[[Event], Iterable[str]]] = {
        "action": lambda event: filter(None, [event.action]),
        "group": lambda event: event.context_high_level,
        "context": lambda event: event.context_fine_grained,
    }
    stats = Stats(
        splits=pl.DataFrame([_sizes(name, part, people, lengths) for name, part in used.items()]),
        labels=pl.DataFrame([row for kind, names in kinds.items() for row in _counts(kind, names, parts)]),
        awareness=pl.DataFrame([row for timing in TIMINGS for row in _awareness(timing, events)]),
        lengths=lengths,
        test=_mann_whitney(lengths),
        words=_content_words(texts),
    )
    if output is not None:
        from xblocks_local.narrate.figure import draw

        tables = {f"stats-{name}.csv": table for name, table in vars(stats).items()}
        check_outputs(output, {name: table.columns for name, table in tables.items()}, source)
        write_outputs(output, {name: table for name, table in tables.items() if table.height})
        draw(Path(output) / "stats-figure", stats.splits, stats.labels, stats.lengths, stats.words)
    return stats


def _sizes(name: str, part: list[Event], people: dict[str, str], lengths: pl.DataFrame) -> dict[str, Any]:
    own = lengths.filter(pl.col("id").is_in([event.id for event in part]))
    words = {timing: own.filter(timing=timing)["words"] for timing in TIMINGS}
    return {
        "split": name,
        "participants": len({people[event.id] for event in part if event.id in people}) or None,
        "events": len(part),
        **{timing: len(words[timing]) for timing in TIMINGS},
        "both": own.height - own["id"].n_unique(),
        "neither": len(part) - own["id"].n_unique(),
        **{f"{t}_words_{what}": getattr(words[t], what)() for t in TIMINGS for what in ("mean", "std")},
    }


def _counts(kind: str, names: Callable[[Event], Iterable[str]], parts: dict[str, list[Event]]) -> list[dict[str, Any]]:
    counts = {split: Counter(name for event in part for name in names(event)) for split, part in parts.items()}
    return [
        {"kind": kind, "label": label, "share": total / len(parts["total"])} | {s: counts[s][label] for s in parts}
        for label, total in counts["total"].most_common()
    ]


def _awareness(timing: str, events: list[Event]) -> list[dict[str, Any]]:
    found = [levels for event in events if event.text(timing) and (levels := event.levels(timing)) is not None]
    counts = {level: sum(level in levels for levels in found) for level in LEVELS}
    counts["all three"] = found.count(list(LEVELS))
    return [
        {"timing": timing, "level": level, "count": count, "labelled": len(found), "share": count / len(found)}
        for level, count in counts.items()
        if found
    ]


def _mann_whitney(lengths: pl.DataFrame) -> pl.DataFrame:
    """Two-sided, with the U of the in-vehicle explanations."""
    words = {timing: lengths.filter(timing=timing)["words"] for timing in TIMINGS}
    if not all(map(len, words.values())):
        return pl.DataFrame()
    found = mannwhitneyu(*(counts.to_numpy().astype(float) for counts in words.values()))
    medians = {f"{timing}_median": counts.median() for timing, counts in words.items()}
    return pl.DataFrame([medians | {"U": float(found.statistic), "p": float(found.pvalue)}])


def _content_words(texts: pl.DataFrame) -> pl.DataFrame:
    """Each lemma's count in each timing, commonest first."""
    if texts.is_empty():
        return pl.DataFrame()
    try:
        words = analyse_lexicon(texts.select("text", label="timing"), keep=_SPATIAL).words
    except NothingToAnalyse:
        return pl.DataFrame()
    counts = {timing: pl.col("count").filter(pl.col("label") == timing).sum() for timing in TIMINGS}
    return words.group_by("lemma").agg(**counts, total=pl.col("count").sum()).sort(-pl.col("total"), "lemma")
