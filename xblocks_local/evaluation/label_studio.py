"""Label Studio: tasks and a labelling config going out, its JSON export coming back."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl

from xblocks_local.corpus.narrate_spans import place
from xblocks_local.corpus.tables import read_table, split_labels
from xblocks_local.corpus.text import parse_json, read_text
from xblocks_local.errors import InputError, some
from xblocks_local.taxonomy import Taxonomy

MODEL_COLUMN = "model_label"
CHOICES = "label"
"""The name of the main set of choices."""
_TEXT, _SPANS = "text", "spans"


@dataclass(frozen=True)
class Answer:
    """What one rater gave for one task, with `choices` by the name of their set. `rater` is empty if nobody did."""

    data: dict[str, Any]
    rater: str
    choices: dict[str, list[str]]
    spans: list[dict[str, Any]]


def task(
    data: dict[str, Any], choices: Mapping[str, Sequence[str]], spans: Sequence[Mapping[str, Any]] = ()
) -> dict[str, Any]:
    """A task, with the model's choices and spans as its prediction. Label Studio counts code points, as we do."""

    def result(name: str, kind: str, **value: Any) -> dict[str, Any]:
        return {"from_name": name, "to_name": _TEXT, "type": kind, "value": value}

    results = [result(name, "choices", choices=list(chosen)) for name, chosen in choices.items() if chosen]
    for number, span in enumerate(spans, 1):
        start, end = span["start"], span["end"]
        marked = result(_SPANS, "labels", start=start, end=end, text=data[_TEXT][start:end], labels=[span["label"]])
        results.append(marked | {"id": f"span{number}"})
    return {"data": data} | ({"predictions": [{"model_version": "xblocks", "result": results}]} if results else {})


def tasks(sheet: pl.DataFrame) -> list[dict[str, Any]]:
    """Each row's cells travel in the task's `data`. The model's label, if shown, is a prediction."""
    rows = sheet.drop(CHOICES).iter_rows(named=True)
    return [task(data, {CHOICES: split_labels(data.get(MODEL_COLUMN, ""))}) for data in rows]


def config(
    taxonomy: Taxonomy,
    *,
    several: bool,
    span_labels: Sequence[str] | Mapping[str, str] = (),
    also: Mapping[str, Taxonomy] | None = None,
) -> str:
    """`span_labels` may give each its colour. `also` names further sets, with one choice each, which come first."""
    view = ElementTree.Element("View")
    if span_labels:
        spans = ElementTree.SubElement(view, "Labels", name=_SPANS, toName=_TEXT)
        for name in span_labels:
            colour = {"background": span_labels[name]} if isinstance(span_labels, Mapping) else {}
            ElementTree.SubElement(spans, "Label", colour, value=name)
    ElementTree.SubElement(view, "Text", name=_TEXT, value=f"${_TEXT}")
    for name, offered in {**(also or {}), CHOICES: taxonomy}.items():
        if also:
            ElementTree.SubElement(view, "Header", value=offered.name)
        choice = "multiple" if several and name == CHOICES else "single-radio"
        choices = ElementTree.SubElement(view, "Choices", name=name, toName=_TEXT, choice=choice, required="true")
        for label in offered.labels:
            ElementTree.SubElement(choices, "Choice", value=label.name, hint=label.definition)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def read_answers(path: Path, wanted: Sequence[str] = ()) -> list[Answer] | None:
    """An answer for each task and rater. None for JSON that is not an export.

    Cancelled annotations are left out, and of a rater's others on one task the latest stands. A rater is
    named by number, or by email address where `wanted` has it.
    """
    text = read_text(path)
    export = parse_json(text, path) if text.lstrip().startswith("[") else []
    if not (export and isinstance(export[0], dict) and "data" in export[0]):
        return None
    try:
        names = _names(export, wanted)
        return [answer for task in export for answer in _answers(task, names)]
    except ValueError as error:
        raise InputError(f"{path}: {error}. Mark that span again in Label Studio, and export again.") from None
    except (AttributeError, KeyError, TypeError, IndexError) as error:
        raise InputError(
            f"{path} is not laid out as Label Studio's export is ({error!r}). Export it again, as JSON."
        ) from None


def read_export(path: Path, controls: Sequence[str], wanted: Sequence[str] = ()) -> pl.DataFrame | None:
    """The answers as a table: the task's data, `rater`, `label` and `spans`. `controls` picks the set of choices."""
    if (answers := read_answers(path, wanted)) is None:
        return None
    control = _control(answers, controls, path)
    table = read_table(
        each.data | {"rater": each.rater, "label": each.choices.get(control, []), "spans": json.dumps(each.spans)}
        for each in answers
    )
    return table.with_columns(pl.col("label").alias(control)) if control and control in controls else table


def _standing(task: dict[str, Any]) -> list[dict[str, Any]]:
    """A task's annotations that were not cancelled, oldest first."""
    kept = [annotation for annotation in task.get("annotations") or [] if not annotation.get("was_cancelled")]
    return sorted(kept, key=lambda made: (made.get("updated_at") or made.get("created_at") or "", made.get("id") or 0))


def _who(annotation: dict[str, Any]) -> tuple[str, str]:
    """The rater's number, and email address if the export has it."""
    person = annotation["completed_by"]
    if isinstance(person, dict):
        return str(person.get("id") or person["email"]), person.get("email", "")
    return str(person), ""


def _names(export: list[dict[str, Any]], wanted: Sequence[str]) -> dict[str, str]:
    people = (_who(annotation) for task in export for annotation in _standing(task))
    return {number: email for number, email in people if email in wanted}


def _control(answers: list[Answer], preferred: Sequence[str], path: Path) -> str:
    found = list(dict.fromkeys(name for answer in answers for name in answer.choices))
    named = [name for name in preferred if name in found]
    if len(found) > 1 and not named:
        raise InputError(f"{path} has several sets of choices: {some(found)}. Name one with --label-column.")
    return next(iter(named or found), "")


def _answers(task: dict[str, Any], names: dict[str, str]) -> Iterator[Answer]:
    data = {**task["data"]}
    latest = {_who(annotation)[0]: annotation["result"] for annotation in _standing(task)}
    for number, results in latest.items() or [("", [])]:
        answer = Answer(data, names.get(number, number), {}, [])
        for result in results:
            if result.get("type") == "labels":
                answer.spans.extend(_spans(result["value"], data.get(_TEXT, "")))
            elif result.get("type") == "choices" and "start" not in result["value"]:
                answer.choices.setdefault(result.get("from_name", ""), []).extend(result["value"]["choices"])
        yield answer


def _spans(value: dict[str, Any], text: str) -> list[dict[str, Any]]:
    """Offsets in code points. Some releases count UTF-16 units, which the quoted text gives away."""
    start, end = place(value["start"], value["end"], (text and value.get("text")) or "", text)
    return [{"start": start, "end": end, "label": label} for label in value["labels"]]
