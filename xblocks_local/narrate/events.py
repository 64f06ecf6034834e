"""Events from a NARRATE folder or from a lab's own table, with their contexts under the taxonomy's names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from xblocks_local.corpus import narrate
from xblocks_local.corpus.narrate import TIMINGS, Event
from xblocks_local.corpus.tables import LABEL_SEPARATOR, Source, describe, read_table, require_column, split_labels
from xblocks_local.corpus.text import fold
from xblocks_local.errors import InputError, some
from xblocks_local.evaluation.ratings import PARTICIPANT_COLUMNS
from xblocks_local.evaluation.vocabulary import Vocabulary
from xblocks_local.narrate.cleaning import Cleaner
from xblocks_local.narrate.tables import EXPLANATIONS, SPANS, event_table, explanations, timing_of
from xblocks_local.taxonomy import BUNDLED_ACTIONS, load_taxonomy

_PAPERS_NAMES = {"vehicle following": "Vehicle Following Adjustment"}
_LABEL_COLUMNS = {"context_fine_grained": ("contexts", "labels", "label"), "context_high_level": ("groups", "group")}


def read_events(
    source: Source, *, splits: Source | None = None, label_map: Source | None = None, clean: bool = False
) -> list[Event]:
    """`splits`, a table of `id` and `split`, replaces the source's own. `label_map` has `from` and `to`."""
    if narrate.is_folder(source):
        events = _named(narrate.read_folder(Path(source)), label_map)
    else:
        events = table_events(event_table(source), describe(source), label_map)
    if splits is not None:
        _assign(events, splits)
    if clean:
        cleaner = Cleaner()
        for event in events:
            _clean(event, cleaner)
    return events


def table_events(table: pl.DataFrame, where: str, label_map: Source | None = None) -> list[Event]:
    return _named([_event(row, where) for row in table.iter_rows(named=True)], label_map)


def _event(row: dict[str, str], table: str) -> Event:
    where = f"{table}, id {row['id']!r}"
    cells = {fold(name): cell for name, cell in row.items()}
    fields: dict[str, Any] = {"primary_text": row["text"], "split": cells.get("split")}
    if "action" in cells:
        fields["driver_action_clean"] = cells["action"]
    for field, names in _LABEL_COLUMNS.items():
        if cell := next(filter(None, map(cells.get, names)), ""):
            fields[field] = cell if cell.startswith("[") else split_labels(cell)
    fields |= {EXPLANATIONS[timing]: row[column] for timing, column in explanations(row, where).items()}
    timing = timing_of(row, where)
    marked = cells.get("sa spans")
    if fields[EXPLANATIONS[timing]] == row["text"] and (marked or (marked == "" and SPANS[timing] not in row)):
        fields[SPANS[timing]] = marked or []
    video = str(Path(table).parent.absolute() / cells["video"]) if cells.get("video") else ""
    return narrate.checked(row | fields | {"video": video}, where)


def _named(events: list[Event], label_map: Source | None) -> list[Event]:
    """A name that the taxonomy lacks stays, in its first spelling. Missing groups follow from known contexts."""
    taxonomy = load_taxonomy()
    vocabulary = Vocabulary([taxonomy], label_map)
    ours = (name for target in ("group", "context", "action") for name in our_classes(target))
    spellings = _PAPERS_NAMES | {_plain(name): name for name in ours}

    def named(names: Iterable[str]) -> list[str]:
        read = vocabulary.read(LABEL_SEPARATOR.join(names))
        return list(dict.fromkeys(spellings.get(_plain(name), name) for name in read))

    for event in events:
        event.action = fold(" ".join(named([event.action])))
        event.context_fine_grained = contexts = named(event.context_fine_grained)
        implied = [label.group for label in taxonomy.labels if label.name in contexts]
        event.context_high_level = named(event.context_high_level or (implied if len(implied) == len(contexts) else []))
    return events


def participants(events: Iterable[Event], column: str | None = None) -> dict[str, str]:
    """Each event's participant, by its id, where a field names one."""
    wanted = {fold(name) for name in ([column] if column else (*PARTICIPANT_COLUMNS, "driver", "driver_id"))}
    fields = ((event.id, *field) for event in events for field in (event.model_extra or {}).items())
    return {key: fold(str(value)) for key, name, value in fields if fold(name) in wanted and value not in (None, "")}


def our_classes(target: str) -> list[str]:
    """The names that `annotate` can give as an `action`, a `context` or a `group`."""
    labels = load_taxonomy(BUNDLED_ACTIONS if target == "action" else None).labels
    return [label.group if target == "group" else label.name for label in labels]


def _plain(name: str) -> str:
    """The paper writes "traffic-signal compliance"."""
    return fold(name.replace("-", " ").replace("&", " and "))


def _assign(events: list[Event], splits: Source) -> None:
    table, where = read_table(splits, ["id", "split"]), describe(splits)
    ids, names = (table[require_column(table, name, where)].str.strip_chars() for name in ("id", "split"))
    try:
        given = dict(zip(ids, map(narrate.split_name, names), strict=True))
    except ValueError as error:
        raise InputError(f"{where}: split is wrong: {error}.") from None
    if missing := [event.id for event in events if event.id not in given]:
        raise InputError(f"{where} lacks the events {some(missing)}. Give it a row for each; an empty split is none.")
    for event in events:
        event.split = given[event.id]


def _clean(event: Event, cleaner: Cleaner) -> None:
    event.primary_text = cleaner.clean(event.primary_text)[0]
    for timing in TIMINGS:
        spans = event.spans(timing)
        text, moved = cleaner.clean(event.text(timing), spans or [])
        setattr(event, EXPLANATIONS[timing], text)
        setattr(event, SPANS[timing], None if spans is None else moved)
