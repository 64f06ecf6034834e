"""The annotations' report. Texts are cut into coloured pieces here, so the browser never counts offsets."""

from itertools import accumulate
from pathlib import Path

from xblocks_local.annotation.folder import Annotations
from xblocks_local.annotation.spans import COLOURS, LEVELS, pieces
from xblocks_local.annotation.summary import summarise
from xblocks_local.files import write_text
from xblocks_local.report.page import render
from xblocks_local.runs.run import REPORT

MOST_ROWS = 5_000
_MOST_CHARACTERS = 3_000_000


def write_page(annotations: Annotations) -> Path:
    summary = summarise(annotations, MOST_ROWS)
    sizes = accumulate(len(row["text"]) for row in summary.sample)
    page = render(
        "annotations",
        {},
        contexts=annotations.contexts.info,
        actions=annotations.actions.info,
        summary=summary,
        rows=[row for row, size in zip(summary.sample, sizes, strict=True) if size <= _MOST_CHARACTERS],
        levels=LEVELS,
        colours=COLOURS,
        pieces=pieces,
    )
    write_text(annotations.path / REPORT, page)
    return annotations.path / REPORT
