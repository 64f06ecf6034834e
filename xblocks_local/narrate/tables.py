"""Tables of events: what their columns hold, and writing one that was derived from the user's own."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from xblocks_local.corpus import narrate, read_corpus
from xblocks_local.corpus.narrate import TIMINGS, Event
from xblocks_local.corpus.tables import Source, describe, find_column, read_table, require_column
from xblocks_local.corpus.text import fold
from xblocks_local.corpus.writing import write_table
from xblocks_local.errors import InputError, some
from xblocks_local.files import StrPath

EXPLANATIONS = dict(zip(TIMINGS, ("in_vehicle_explanation", "post_explanation"), strict=True))
SPANS = dict(zip(TIMINGS, ("sa_labels_in_vehicle", "sa_labels_post"), strict=True))
_DETAILS = {"video", "speed", "acceleration_x", *(name for name in Event.model_fields if name.startswith("sa_"))}


def in_full(source: Source) -> Source:
    """A folder's rows with the spans, flags, traces and clips that other commands do without. Any other as it is."""
    return list(map(_full_row, narrate.read_folder(Path(source)))) if narrate.is_folder(source) else source


def _full_row(event: Event) -> dict[str, Any]:
    details = event.model_dump(include=_DETAILS).items()
    return narrate.as_row(event) | {name: json.dumps(v) if isinstance(v, list) else v for name, v in details}


def event_table(source: Source) -> pl.DataFrame:
    table, where = read_table(in_full(source)), describe(source)
    require_column(table, "text", where)
    try:
        return with_field_names(read_corpus(table))
    except InputError as error:
        problem = str(error).replace(describe(table), where, 1)
        raise InputError(problem.replace(", or name another column with --id-column", "")) from None


def with_field_names(table: pl.DataFrame) -> pl.DataFrame:
    """Columns that are the folder's fields, in whatever case and spacing, take the fields' own spelling."""
    fields = Event.model_fields.keys() - {"id", "video", "action", "split"}  # these are found in any spelling
    return table.rename({column: name for name in fields if (column := find_column(table, name))})


def timing_of(row: Mapping[str, str], where: str) -> str:
    """That of the row's `text`."""
    given = next((cell for name, cell in row.items() if fold(name) == "timing"), "")
    spoken, recalled = (row.get(column) == row["text"] != "" for column in EXPLANATIONS.values())
    timing = fold(given.replace("-", " ")).replace(" ", "_") or TIMINGS[recalled and not spoken]
    if timing not in TIMINGS:
        raise InputError(f"{where}: timing is {given!r}. Use one of {some(TIMINGS)}.")
    return timing


def explanations(row: Mapping[str, str], where: str) -> dict[str, str]:
    """The column that holds each timing's explanation. `text` stands for its own, unless both have a column."""
    found = {timing: column for timing, column in EXPLANATIONS.items() if column in row}
    return found if found == EXPLANATIONS else found | {timing_of(row, where): "text"}


def written(table: pl.DataFrame, source: Source, output: StrPath | None) -> pl.DataFrame:
    """Write the table if there is an `output`. A clip's path is relative to that file, and in memory to the cwd."""
    origin = Path(describe(source)).parent
    if output is not None:
        if Path(output).exists():
            raise InputError(f"{output} exists already. Remove it, or choose another -o.")
        write_table(_clips_moved(table, origin, Path(output).parent), Path(output))
    return _clips_moved(table, origin, Path())


def _clips_moved(table: pl.DataFrame, old: Path, new: Path) -> pl.DataFrame:
    """A cell that names no file stays, since it may be a video's id or address."""
    old, new = old.resolve(), new.resolve()
    if not (column := find_column(table, "video")) or old == new:
        return table
    relative = (cell for cell in table[column].unique() if not Path(cell).is_absolute())
    clips = (cell for cell in relative if os.path.isfile(old / cell))  # noqa: PTH113  (Path's raises for a long name)
    return table.with_columns(pl.col(column).replace({cell: os.path.relpath(old / cell, new) for cell in clips}))
