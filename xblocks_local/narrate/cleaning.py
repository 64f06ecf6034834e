"""Rule-based cleaning of transcripts (NARRATE, 5): fillers, punctuation, spelling and capitals."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import polars as pl

from xblocks_local.corpus import read_corpus, set_aside
from xblocks_local.corpus.narrate import unpacked
from xblocks_local.corpus.narrate_spans import Span, read_spans
from xblocks_local.corpus.tables import Source, describe, find_column, read_table, require_column
from xblocks_local.corpus.text import fold, read_toml
from xblocks_local.errors import InputError
from xblocks_local.files import StrPath
from xblocks_local.narrate.tables import EXPLANATIONS, SPANS, explanations, in_full, with_field_names, written

Rule = tuple[str, Callable[[re.Match[str]], str]]

_ALONE = r"(?<![\w'\u2019/@.-]){}(?![\w'\u2019/@-]|\.\w)"
_FILLER = _ALONE.format("(?:[Uu]m+|[Uu]h+m*|[Ee]rm*|[Aa]h+|[Hh]m+|[Mm]mm+)")
_PAUSE = rf"(?: ?{_FILLER}(?:,|…|\.\.\.)?)+"
_ENDS_NO_CLAUSE = _ALONE.format("(?i:i|we|he|she|they|an?|the|my|and|but|or|because|of|to)")
_CONTRACTION = _ALONE.format("(?i:(do|does|did|is|was|were|are|has|have|had|could|would|should)(nt))")
_NO_FULL_STOP = r"(?<!\.\.)(?<!\.\w\.)(?<!\betc\.)(?<!\bvs\.)(?<!\b[SR][td]\.)(?<!\bapprox\.)"
_SHORTEST_CORRECTED = 5
_RAREST_CORRECTION = 5e-7


class Cleaner:
    """`protect` adds words that the spell-check must leave alone."""

    def __init__(self, protect: Iterable[str] = ()) -> None:
        from spellchecker import SpellChecker

        lists = read_toml(Path(__file__).with_suffix(".toml"))
        self._protected = {*lists["protected"].split(), *(word.casefold() for word in protect)}
        self._spellings = lists["spellings"]
        self._dictionary = SpellChecker(distance=1)
        spelt = cache(self._spelt)
        self._rules: list[Rule] = [
            (r"\s+", lambda _: " "),
            (rf"(?:^|(?<=[.?!] ))(?: ?{_FILLER}[,.…]*)+", lambda _: ""),
            (r"(?<=, )you know(?=,)", lambda _: "um"),
            (rf"(?<=\(){_PAUSE} ?", lambda _: ""),
            # Any other comma before a filler may carry meaning, as in "No, um, cars were coming".
            (rf"({_ENDS_NO_CLAUSE}),(?={_PAUSE})", lambda match: match[1]),
            (_PAUSE, lambda _: ""),
            (r"^[ ,]+|[ ,;]+$|(?<= ) +| +(?=[,.?!;:](?!\d))|(?<=[,.?!]),(?=,)|(?<=,),|,(?=[.?!])", lambda _: ""),
            (r"(?<=[^\W\d])[,;?!](?=[^\W\d])", lambda match: f"{match[0]} "),
            (_CONTRACTION, lambda match: f"{match[1]}n't"),
            (_ALONE.format(f"[a-z]{{{_SHORTEST_CORRECTED},30}}"), lambda match: spelt(match[0])),
            (r"(?<![\w.(-])i(?![\w)-]|\.\w)", lambda _: "I"),
            (rf"(?:^|(?<=[.?!]){_NO_FULL_STOP} )[a-z](?![A-Z])", lambda match: match[0].upper()),
            (r"(?<=\w)$", lambda _: "."),
        ]

    def clean(self, text: str, spans: Sequence[Span] = ()) -> tuple[str, list[Span]]:
        """The cleaned text, and its spans over the same words. A span of nothing but fillers is dropped."""
        places = [(span["start"], span["end"]) for span in spans]
        for pattern, replace in self._rules:
            for match in reversed(list(re.finditer(pattern, text))):
                if (new := replace(match)) != match[0]:
                    text = text[: match.start()] + new + text[match.end() :]
                    places = [(_moved(a, match, new, 0), _moved(b, match, new, len(new))) for a, b in places]
        kept = []
        for span, (start, end) in zip(spans, places, strict=True):
            if words := re.search(r"[^\s,](?:.*\S)?", text[start:end]):
                kept.append(Span(start=start + words.start(), end=start + words.end(), label=span["label"]))
        return text, kept

    def _spelt(self, word: str) -> str:
        """Slang is often a keystroke from a rare word, or differs from a common one in its first or last letter."""
        stem = re.sub("(s|ed|ing)$", "", word)
        american = {re.sub(british, other, word) for british, other in self._spellings}
        if {word, stem, f"{stem}e"} & self._protected or self._dictionary.known({word, *american}):
            return word
        near = {other for other in self._dictionary.candidates(word) or () if "'" not in other}
        other = near.pop() if len(near) == 1 else word
        same_ends = (other[0], other[-1]) == (word[0], word[-1])
        return other if same_ends and self._dictionary.word_usage_frequency(other) >= _RAREST_CORRECTION else word


def _moved(offset: int, match: re.Match[str], new: str, within: int) -> int:
    """Where an offset stands once the match is replaced. From inside the match it goes to `within` the new text."""
    if offset <= match.start():
        return offset
    return offset + len(new) - len(match[0]) if offset >= match.end() else match.start() + within


def clean_transcripts(
    source: Source,
    output: StrPath | None = None,
    *,
    protect: Iterable[str] = (),
    text_column: str | None = None,
    id_column: str | None = None,
) -> pl.DataFrame:
    """The table with `text` and both explanations cleaned, their spans moved to match, and each old text in `raw_…`."""
    table, columns = _transcripts(in_full(source), text_column, id_column)
    table = set_aside(table, [f"raw_{column}".casefold() for column in columns])
    cleaner, own_spans = Cleaner(protect), find_column(table, "sa_spans")
    rows = []
    for row in table.iter_rows(named=True):
        where = f"{describe(source)}, id {row['id']!r}"
        marks = {own_spans: "text"} if own_spans else {}
        if row.keys() & SPANS.values():
            marks |= {SPANS[timing]: column for timing, column in explanations(row, where).items()}
        cleaned = {column: cleaner.clean(row[column])[0] for column in columns}
        for name, column in marks.items():
            try:
                if column in columns and row[column] and (marked := unpacked(row.get(name))) is not None:
                    cleaned[name] = json.dumps(cleaner.clean(row[column], read_spans(marked, row[column]))[1])
            except ValueError as error:
                raise InputError(f"{where}: {name} is wrong: {error}.") from None
        rows.append(row | cleaned | {f"raw_{column}": row[column] for column in columns})
    return written(pl.DataFrame(rows), source, output)


def _transcripts(source: Source, text_column: str | None, id_column: str | None) -> tuple[pl.DataFrame, list[str]]:
    """The table, and the columns to clean. A named column displaces no `text`, to which spans and timing belong."""
    if text_column and find_column(read_table(source, [text_column]), "text"):
        table = with_field_names(read_corpus(source, id_column=id_column))
        named = require_column(table, text_column, describe(source), "--text-column")
    else:
        table, named = with_field_names(read_corpus(source, text_column=text_column, id_column=id_column)), "text"
        own = (name for name in EXPLANATIONS.values() if fold(name) == fold(text_column or ""))
        table = table.with_columns(table["text"].alias(name) for name in own)
    linked = [column for column in ("text", *EXPLANATIONS.values()) if column in table.columns]
    return table, linked if named in linked else [named]
