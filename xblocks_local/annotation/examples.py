"""Texts with their spans, for the tagger to learn from."""

from xblocks_local.annotation.spans import Span, checked
from xblocks_local.corpus import narrate
from xblocks_local.corpus.columns import holds_narrate_spans
from xblocks_local.corpus.tables import Source, describe, find_column, require_column
from xblocks_local.corpus.text import fold, parse_json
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
    texts, spans = (require_column(table, name, where) for name in ("text", "sa_spans"))
    if reviewed := find_column(table, "reviewed"):
        counts = [fold(cell) in ("true", "1", "yes") for cell in table[reviewed]]
    elif narrate.is_folder(source) or any(map(holds_narrate_spans, table.columns)):
        counts = list(table[spans] != "")  # an event that nobody marked, as against one with no span
    else:
        counts = [True] * table.height
    marked = {}
    for number, (text, cell, counted) in enumerate(zip(table[texts], table[spans], counts, strict=True), 1):
        if counted and text.strip():
            row = f"{where}, row {number}"
            marked[text] = checked(parse_json(cell or "[]", f"sa_spans in {row},"), text, row)
    if not any(marked.values()):
        raise InputError(
            f"{where} has no span to learn from. Fill in sa_spans, or add reviews with `xblocks annotations import`."
        )
    return marked
