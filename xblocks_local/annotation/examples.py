"""Texts with their spans, for the tagger to learn from."""

from xblocks_local.annotation.spans import Span, checked
from xblocks_local.corpus import narrate
from xblocks_local.corpus.columns import SPAN_COLUMNS
from xblocks_local.corpus.tables import Source, describe, find_column, require_column
from xblocks_local.corpus.text import parse_json
from xblocks_local.errors import InputError
from xblocks_local.files import bundled
from xblocks_local.taxonomy import read_training_rows


def bundled_examples() -> dict[str, list[Span]]:
    """The events that the action taxonomy also has as its examples."""
    tables = sorted(bundled("taxonomy/events").glob("*.jsonl"))
    return {text: spans for table in tables for text, spans in read_examples(table).items()}


def read_examples(source: Source) -> dict[str, list[Span]]:
    """Read `text` and `sa_spans`. Of an `annotations.jsonl`, only the rows that a person reviewed count."""
    where, table = describe(source), read_training_rows(source)
    if narrate.is_folder(source) or any(name.startswith(SPAN_COLUMNS) for name in table.columns):
        # There, an empty cell is an event that nobody marked, as against one with no span.
        table = table.filter(table[require_column(table, "sa_spans", where)] != "")
    texts, cells = (table[require_column(table, name, where)] for name in ("text", "sa_spans"))
    reviewed = table[column] if (column := find_column(table, "reviewed")) else ["true"] * table.height
    marked = {}
    for number, (text, cell, done) in enumerate(zip(texts, cells, reviewed, strict=True), 1):
        if text.strip() and done.lower() != "false":
            row = f"{where}, row {number}"
            marked[text] = checked(parse_json(cell or "[]", f"sa_spans in {row},"), text, row)
    if not any(marked.values()):
        raise InputError(
            f"{where} has no span to learn from. Fill in sa_spans, or add reviews with `xblocks annotations import`."
        )
    return marked
