"""Values of any type as columns of strings."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

import polars as pl

from xblocks_local.corpus.text import fold
from xblocks_local.errors import InputError

LABEL_SEPARATOR = "|"
_ROWS_AT_ONCE = 50_000
Row = TypeVar("Row")


def in_parts(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Python's objects take several times the room of a frame, so only some rows are held as those."""
    remaining = iter(rows)
    return iter(lambda: list(islice(remaining, _ROWS_AT_ONCE)), [])


def from_records(records: Iterable[Any], column: str) -> pl.DataFrame:
    """A record that is no mapping is the value of `column`."""

    def frame(part: list[Any]) -> pl.DataFrame:
        rows = [record if isinstance(record, Mapping) else {column: record} for record in part]
        names = dict.fromkeys(name for row in rows for name in row)
        return from_columns({name: [row.get(name) for row in rows] for name in names})

    return pl.concat([pl.DataFrame(), *map(frame, in_parts(records))], how="diagonal").fill_null("")


def from_columns(columns: Mapping[Any, Iterable[Any]]) -> pl.DataFrame:
    def strings(name: str, values: Iterable[Any]) -> pl.Series:
        if isinstance(values, pl.Series):
            if values.dtype == pl.String:
                return values.alias("").fill_null("")  # Polars would take a name such as ^a$ for a pattern
            values = values.to_list()
        if holds_narrate_spans(name):
            values = ["[]" if isinstance(value, list) and not value else value for value in values]
        return pl.Series([as_cell(value) for value in values], dtype=pl.String)

    named = {str(name).strip(): values for name, values in columns.items()}
    try:
        return pl.DataFrame({name: strings(name, values) for name, values in named.items()})
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object[:80]!a} holds half of a character. Correct that text.") from None


def holds_narrate_spans(column: str) -> bool:
    """There an empty list is an answer, and an empty cell is none."""
    return fold(column).startswith("sa labels ")


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return LABEL_SEPARATOR.join(value)
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
