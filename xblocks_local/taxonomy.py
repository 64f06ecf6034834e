"""Taxonomies: labels, their definitions and their examples."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from xblocks_local.corpus.narrate import is_for_scoring
from xblocks_local.corpus.samples import refuse_evaluation_sample
from xblocks_local.corpus.tables import (
    LABEL_SEPARATOR,
    Source,
    describe,
    find_column,
    read_table,
    require_column,
    split_labels,
)
from xblocks_local.corpus.text import fold, parse_json, read_text, read_toml
from xblocks_local.errors import InputError, invalid, some
from xblocks_local.files import StrPath, bundled, value_hash, write_json
from xblocks_local.terminal import note

BUNDLED_FOLDER = "taxonomy/fitted"
BUNDLED_ACTIONS = "driving-actions"
BUNDLED = {"driving-contexts": BUNDLED_FOLDER, BUNDLED_ACTIONS: "taxonomy/fitted-actions"}
MOST_LABELS = 5_000
EXAMPLE_COLUMNS = dict.fromkeys(("text", "label", "labels", "rationale"), pl.String)
_STRICT = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)


class Label(BaseModel):
    model_config = _STRICT

    name: str = Field(min_length=1)
    definition: str = ""
    group: str = ""
    aliases: tuple[str, ...] = ()
    source: str = ""
    none_of_these: bool = False

    @property
    def description(self) -> str:
        """What texts and traces are compared with."""
        name = self.name.replace("_", " ")
        return f"{name}: {self.definition}" if self.definition else name


class _WrittenLabel(Label):
    examples: tuple[str, ...] = ()


class _WrittenTaxonomy(BaseModel):
    model_config = _STRICT

    name: str = ""
    guidance: str = ""
    extends: str | None = None
    examples: str | list[str] | None = None
    labels: list[_WrittenLabel] = []

    @field_validator("labels", mode="before")
    @classmethod
    def _allow_bare_names(cls, labels: Any) -> Any:
        if not isinstance(labels, list):
            return labels
        return [label if isinstance(label, dict) else {"name": label} for label in labels]


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """`examples` has `EXAMPLE_COLUMNS`. `folder` is set when the taxonomy was read from a fitted one."""

    name: str
    guidance: str
    labels: tuple[Label, ...]
    examples: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=EXAMPLE_COLUMNS))
    folder: Path | None = None

    @cached_property
    def names(self) -> list[str]:
        return [label.name for label in self.labels]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(name): label.name for label in self.labels for name in (label.name, *label.aliases)}

    @cached_property
    def fingerprint(self) -> str:
        return value_hash([self.to_dict(), self.examples.rows()])

    def resolve(self, spelling: str) -> str | None:
        """The label that a name or alias stands for, in whatever case and spacing."""
        return self._spellings.get(fold(spelling))

    def require(self, spellings: Iterable[str], where: object) -> dict[str, str]:
        """Map each spelling to its label, or name those that are unknown."""
        found = {spelling: self.resolve(spelling) or "" for spelling in spellings}
        if unknown := [spelling for spelling, name in found.items() if not name]:
            raise InputError(
                f"{where} has labels that the taxonomy {self.name!r} lacks: {some(unknown)}. "
                f"Correct them, or add them as labels or aliases. The labels are {some(self.names)}."
            )
        return found

    def with_examples(self, examples: pl.DataFrame) -> Self:
        """Add examples. Where a text is there already, the later label stands."""
        merged = pl.concat([self.examples, examples]).unique("text", keep="last", maintain_order=True)
        return replace(self, examples=merged, folder=None)

    def to_dict(self) -> dict[str, Any]:
        labels = [label.model_dump(mode="json", exclude_defaults=True) for label in self.labels]
        return {"name": self.name, "guidance": self.guidance, "labels": labels}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["name"], stored["guidance"], tuple(Label(**label) for label in stored["labels"]))

    def save(self, folder: Path) -> None:
        write_json(folder / "taxonomy.json", self.to_dict())
        self.examples.write_parquet(folder / "examples.parquet", compression_level=15)


def load_taxonomy(source: StrPath | Taxonomy | None = None) -> Taxonomy:
    """Read TOML, a table, a list of names, a fitted folder or a bundled name. The default is the driving contexts."""
    if isinstance(source, Taxonomy):
        return source
    return _load(_locate(source, Path()) if source else bundled(BUNDLED_FOLDER), ())


def read_training_rows(source: Source) -> pl.DataFrame:
    """A table to learn from. Rows whose `split` is validation or test are for scoring, so they are left out."""
    table = read_table(source)
    if not (column := find_column(table, "split")):
        return table
    kept = table.filter(~pl.col(column).is_in(list(filter(is_for_scoring, table[column].unique()))))
    if left_out := table.height - kept.height:
        note(f"Left out the {left_out:,} validation and test rows of {describe(source)}.")
    return kept


def read_examples(source: Source, taxonomy: Taxonomy, *, every_split: bool = False) -> pl.DataFrame:
    """Read `text` with `label`, `labels` or both, and optional `rationale`. Unlabelled rows are left out.

    In the result `labels` holds every label of a row, and `label` is empty where none was named as the main one.
    """
    where = describe(source)
    table = read_table(source) if every_split else read_training_rows(source)
    if table.is_empty():
        raise InputError(f"{where} has no rows. Give the columns text and label, and at least one example.")
    refuse_evaluation_sample(table, where)
    require_column(table, "text", where)
    if not find_column(table, "labels"):
        require_column(table, "label", where)
    table = table.select(
        (pl.col(column).str.strip_chars() if (column := find_column(table, name)) else pl.lit("")).alias(name)
        for name in EXAMPLE_COLUMNS
    )
    cells = {*table["label"], *table["labels"]}
    names = taxonomy.require(sorted({name for cell in cells for name in split_labels(cell)}), where)
    rows = []
    for text, main, others, rationale in table.iter_rows():
        labels = list(dict.fromkeys(names[name] for name in split_labels(main) + split_labels(others)))
        if text and labels:
            named = len(labels) == 1 or len(split_labels(main)) == 1
            rows.append((text, labels[0] if named else "", LABEL_SEPARATOR.join(labels), rationale))
    if not rows:
        raise InputError(f"No row of {where} has both a text and a label. Fill in the label column.")
    return pl.DataFrame(rows, EXAMPLE_COLUMNS, orient="row")


def _locate(name: StrPath, beside: Path) -> Path:
    """A bundled taxonomy's name stands for it, unless a file or a fitted taxonomy has that name."""
    path = beside / name
    taken = path.is_file() or (path / "taxonomy.json").is_file()
    return bundled(BUNDLED[str(name)]) if str(name) in BUNDLED and not taken else path


def _load(path: Path, children: tuple[Path, ...]) -> Taxonomy:
    if path.is_dir():
        return _load_fitted(path)
    if path.resolve() in children:
        raise InputError(f"{path} extends itself, directly or through another file. Remove one `extends`.")
    is_toml = path.suffix.lower() == ".toml"
    try:
        written = _WrittenTaxonomy(**(read_toml(path) if is_toml else {"labels": _labels_in_table(path)}))
    except ValidationError as error:
        raise invalid(path, error) from None
    own = written.labels
    parent = Taxonomy("", "", ())
    if written.extends:
        parent = _load(_locate(written.extends, path.parent), (*children, path.resolve()))
    labels = _inherit(parent, own, path)
    taxonomy = Taxonomy(written.name or path.stem, written.guidance or parent.guidance, labels)

    if parent.examples.height:
        taxonomy = taxonomy.with_examples(read_examples(parent.examples, taxonomy))
    if inline := [{"text": text, "label": label.name} for label in own for text in label.examples]:
        taxonomy = taxonomy.with_examples(read_examples(inline, taxonomy))
    for table in _example_tables(path, written.examples) if is_toml else []:
        taxonomy = taxonomy.with_examples(read_examples(table, taxonomy))
    return taxonomy


def _load_fitted(folder: Path) -> Taxonomy:
    if not (folder / "taxonomy.json").is_file():
        raise InputError(f"{folder} is not a fitted taxonomy. Name a file, or a folder that `fit` wrote.")
    stored = folder / "taxonomy.json"
    try:
        taxonomy = Taxonomy.from_dict(parse_json(read_text(stored), stored))
        return replace(taxonomy, examples=pl.read_parquet(folder / "examples.parquet", glob=False), folder=folder)
    except (KeyError, ValidationError, OSError, pl.exceptions.PolarsError):
        raise InputError(f"The fitted taxonomy {folder} is damaged. Copy it again, or run `fit` again.") from None


def _labels_in_table(path: Path) -> list[dict[str, Any]]:
    table = read_table(path, ["name", "label"])
    if table.is_empty():
        return []
    _check_count(table.height, path)
    name = find_column(table, "name") or find_column(table, "label") or require_column(table, "name", path)
    columns = {key: find_column(table, key) for key in _WrittenLabel.model_fields} | {"name": name}
    return [
        {
            key: split_labels(row[column]) if key in ("examples", "aliases") else row[column].strip()
            for key, column in columns.items()
            if column and (key == "name" or row[column].strip())
        }
        for row in table.iter_rows(named=True)
        if any(map(str.strip, row.values()))
    ]


def _example_tables(path: Path, patterns: str | list[str] | None) -> list[Path]:
    if patterns is None:
        return list(path.parent.glob("examples.csv"))
    tables = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        named = path.parent / pattern
        tables += sorted(named.parent.glob(named.name)) or [named]
    return tables


def _inherit(parent: Taxonomy, own: list[_WrittenLabel], path: Path) -> tuple[Label, ...]:
    """The parent's labels, then the file's. One whose name or alias is an inherited label's name replaces it."""
    _check(own, path)
    labels = {label.name: label for label in parent.labels}
    folded = {fold(label.name): label for label in parent.labels}
    for label in own:
        spellings = set(map(fold, (label.name, *label.aliases)))
        former = [old for name, old in folded.items() if name in spellings]
        for merged_in in former[1:]:
            del labels[merged_in.name]
        inherited = former[0].model_dump() if former else {}
        fields = inherited | label.model_dump(exclude_unset=True, exclude={"examples"})
        labels[former[0].name if former else label.name] = Label(**fields)
    merged = tuple(labels.values())
    if not merged:
        raise InputError(f"{path} has no labels. Add [[labels]] entries, each with a name.")
    _check(merged, path)
    return merged


def _check(labels: Iterable[Label], path: Path) -> None:
    labels = list(labels)
    _check_count(len(labels), path)
    counts = Counter(name for label in labels for name in {fold(n) for n in (label.name, *label.aliases)})
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"{path} has duplicate labels or aliases: {some(repeated)}. Keep one of each.")
    if piped := [label.name for label in labels if LABEL_SEPARATOR in label.name]:
        raise InputError(f"{path}: {LABEL_SEPARATOR!r} separates labels, so rename {some(piped)}.")
    if sum(label.none_of_these for label in labels) > 1:
        raise InputError(f"{path} marks more than one label as none_of_these. Keep one.")


def _check_count(labels: int, path: Path) -> None:
    if labels > MOST_LABELS:
        raise InputError(
            f"{path} has {labels:,} labels, and the limit is {MOST_LABELS:,}. Check that it is a taxonomy and not a "
            "corpus, or split it into several."
        )
