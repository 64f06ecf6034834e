"""Awareness spans as NARRATE's files may hold them: plain, or as Label Studio exported them."""

import re
from typing import Any

from typing_extensions import TypedDict

LEVELS = ("L1_SA", "L2_SA", "L3_SA")


class Span(TypedDict):
    """Offsets count code points."""

    start: int
    end: int
    label: str


def read_spans(marked: Any, text: str) -> list[Span]:
    """Raises ValueError for what is not a list of spans of this text."""
    if not isinstance(marked, list):
        raise ValueError("it must be a list of spans, each with start, end and label")
    spans = []
    for number, item in enumerate(marked, 1):
        value = item.get("value", item) if isinstance(item, dict) else item
        try:
            start, end = place(int(value["start"]), int(value["end"]), value.get("text") or "", text)
            labels = value.get("labels") or value["label"]
            names = [labels] if isinstance(labels, str) else list(labels)
        except (KeyError, TypeError):
            raise ValueError(f"span {number} must have start, end and label") from None
        if not 0 <= start < end <= len(text):
            raise ValueError(f"span {number}, {start} to {end}, is not within its text of {len(text)} characters")
        if unknown := [name for name in names if name not in LEVELS]:
            raise ValueError(f"span {number} has the label {unknown[0]!r}, which is none of {', '.join(LEVELS)}")
        spans += [Span(start=start, end=end, label=name) for name in names]
    return spans


def place(start: int, end: int, quoted: str, text: str) -> tuple[int, int]:
    """The words that a span quotes outrank its offsets, which may count UTF-16 units or predate a correction.

    Raises ValueError if the text does not have those words, in any case.
    """
    if not quoted or text[start:end] == quoted:
        return start, end
    units = text.encode("utf-16-le", "surrogatepass")
    begins, ends = (len(units[: 2 * at].decode("utf-16-le", "ignore")) for at in (start, end))
    # Label Studio writes a line break in the quoted text as a backslash and an n.
    words = r"(?:\n|\\n)".join(map(re.escape, quoted.replace("\\n", "\n").strip().split("\n")))
    pattern = re.compile(words, re.IGNORECASE)
    fitting = [(a, b) for a, b in ((start, end), (begins, ends)) if pattern.fullmatch(text[a:b].strip())]
    fitting.sort(key=lambda span: not pattern.fullmatch(text[span[0] : span[1]]))
    found = fitting[:1] or [match.span() for match in pattern.finditer(text)]
    if not found:
        raise ValueError(f"the span {quoted[:40]!r} is not in its text")
    return min(found, key=lambda span: abs(span[0] - start))
