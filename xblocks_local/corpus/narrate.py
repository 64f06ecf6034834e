"""The NARRATE folder. Its authors name the fields but not their shapes, so each takes every likely one."""

import ast
import json
import math
import mimetypes
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError, ValidationInfo, field_validator

from xblocks_local.corpus.narrate_spans import LEVELS, Span, read_spans
from xblocks_local.corpus.text import fold, parse_json, read_text
from xblocks_local.errors import InputError, invalid

METADATA = "metadata_json"
TIMINGS = ("in_vehicle", "post_drive")
SPLITS = ("train", "validation", "test")
_SPLIT_NAMES = {name: name for name in ("", *SPLITS)} | dict.fromkeys(("val", "valid", "dev"), "validation")
_CAMERA = "front_camera"
_ACTIONS = ("driver_action_clean", "driver_action_annotation")


def _given(value: Any) -> Any:
    """None for what a table's empty cell becomes in JSON."""
    empty = (isinstance(value, float) and math.isnan(value)) or (isinstance(value, str) and not value.strip())
    return None if empty else value


def unpacked(value: Any) -> Any:
    """A list that was stored as a string, in JSON's notation or Python's."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(value)
        try:
            return ast.literal_eval(re.sub(r"(?<=[\[,]) *nan(?= *[,\]])", "None", value.strip()))
        except (ValueError, SyntaxError, TypeError):
            raise ValueError(f"{value[:40]!r} starts like a list, and is not one") from None
    return _given(value)


def _names(value: Any) -> Any:
    value = unpacked(value) or []
    names = re.split("[|;,]", value) if isinstance(value, str) else value
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise ValueError("it must be a list of names, or names joined by |")
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


def _trace(value: Any) -> Any:
    value = unpacked(value)
    if isinstance(value, str) and re.search(r"\d,\d", value) and re.search(r"\d(\s*[|;]\s*|\s+)-?\d", value):
        raise ValueError("it seems to have decimal commas; write its numbers with points")
    samples = re.split(r"\s*[|;,\s]\s*", value.strip()) if isinstance(value, str) else value
    if not isinstance(samples, list | None):
        raise ValueError("it must be a list of numbers")
    return list(map(_given, samples or []))


def split_name(value: Any) -> str:
    if (name := _SPLIT_NAMES.get(fold(str(_given(value) or "")))) is None:
        raise ValueError(f"{value!r} is none of {', '.join(SPLITS)}")
    return name


def is_for_scoring(split: str) -> bool:
    return _SPLIT_NAMES.get(fold(split)) in SPLITS[1:]


Text = Annotated[str, BeforeValidator(lambda value: "" if _given(value) is None else value)]
Names = Annotated[list[str], BeforeValidator(_names)]
Trace = Annotated[list[float | None], BeforeValidator(_trace)]
Flag = Annotated[bool | None, BeforeValidator(lambda value: {"0.0": 0, "1.0": 1}.get(str(value), _given(value)))]


class Event(BaseModel, extra="allow"):
    """An event's `csv` section, with its `id` and `video`. Spans are None where nobody marked any text."""

    id: str = ""
    video: Text = ""
    in_vehicle_explanation: Text = ""
    post_explanation: Text = ""
    primary_text: Text = ""
    action: Text = Field("", validation_alias=AliasChoices(*_ACTIONS))
    context_fine_grained: Names = []
    context_high_level: Names = []
    sa_labels_in_vehicle: list[Span] | None = None
    sa_labels_post: list[Span] | None = None
    sa_L1_iv: Flag = None
    sa_L2_iv: Flag = None
    sa_L3_iv: Flag = None
    sa_L1_post: Flag = None
    sa_L2_post: Flag = None
    sa_L3_post: Flag = None
    speed: Trace = []
    acceleration_x: Trace = []
    split: Annotated[str, BeforeValidator(split_name)] = ""

    @field_validator("sa_labels_in_vehicle", "sa_labels_post", mode="before")
    @classmethod
    def _within_their_text(cls, value: Any, info: ValidationInfo) -> list[Span] | None:
        text = info.data.get("post_explanation" if info.field_name == "sa_labels_post" else "in_vehicle_explanation")
        return read_spans(marked, text) if text and (marked := unpacked(value)) is not None else None

    @property
    def timing(self) -> str:
        """That of the primary text: in the vehicle if the driver spoke there, or else after the drive."""
        spoken = [timing for timing in TIMINGS if self.text(timing)]
        return next((timing for timing in spoken if self.text(timing) == self.primary_text), (*spoken, "")[0])

    def text(self, timing: str | None = None) -> str:
        """The explanation of that timing, or the primary one."""
        if timing is None:
            return self.primary_text or self.in_vehicle_explanation or self.post_explanation
        return self.in_vehicle_explanation if timing == "in_vehicle" else self.post_explanation

    def spans(self, timing: str) -> list[Span] | None:
        return self.sa_labels_in_vehicle if timing == "in_vehicle" else self.sa_labels_post

    def levels(self, timing: str) -> list[str] | None:
        """The awareness levels that an explanation expresses, by its flags or else its spans. None if unlabelled."""
        flags = [getattr(self, f"sa_{level[:2]}_{'iv' if timing == 'in_vehicle' else 'post'}") for level in LEVELS]
        spans = self.spans(timing)
        if spans is None and flags == [None] * len(LEVELS):
            return None
        marked = {span["label"] for span in spans or []}
        return [level for level, flag in zip(LEVELS, flags, strict=True) if flag or (flag is None and level in marked)]


def is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and (Path(source) / METADATA).is_dir()


def read_folder(folder: Path) -> list[Event]:
    files: dict[str, Path] = {}
    events = []
    for path in sorted((folder / METADATA).glob("[!.]*.json")):
        whole = parse_json(read_text(path), path)
        fields = whole.get("csv") if isinstance(whole, dict) else None
        if not isinstance(fields, dict):
            raise InputError(f"{path}: csv must be an object that holds the event's explanations and labels.")
        name = whole.get("event_uid") or path.stem
        if not isinstance(name, str | int):
            raise InputError(f"{path}: event_uid must be a string, not {name!r}.")
        if files.setdefault(str(name), path) != path:
            raise InputError(f"{path}: event_uid {name!r} is also that of {files[str(name)]}. Give each its own.")
        video = _video(folder, whole.get("assets"), path)
        events.append(checked(fields | {"id": str(name), "video": str(video)}, path, "csv."))
    if not events:
        raise InputError(f"{folder / METADATA} holds no .json file. It should have one for each event.")
    return events


def checked(fields: Mapping[str, Any], where: object, section: str = "") -> Event:
    given = {name: value for name, value in fields.items() if name not in _ACTIONS or _given(value) is not None}
    given.pop("action", None)  # as an extra, it would hide the field
    try:
        event = Event.model_validate(given)
    except ValidationError as error:
        raise InputError(str(invalid(where, error)).replace(f"{where}: ", f"{where}: {section}", 1)) from None
    event.action = fold(event.action)
    return event


def rows(folder: Path) -> list[dict[str, Any]]:
    """The folder as a table: a row for each event, with its primary text."""
    return [as_row(event) for event in read_folder(folder)]


def keep_split(table: pl.DataFrame, split: str) -> pl.DataFrame:
    if fold(split) not in _SPLIT_NAMES:
        raise InputError(f"NARRATE has no split {split!r}. Choose one of: {', '.join(SPLITS)}.")
    return table.filter(pl.col("split") == split_name(split))


def as_row(event: Event) -> dict[str, Any]:
    spans = event.spans(event.timing) if event.text() == event.text(event.timing) else None
    ours = {
        "id": event.id,
        "text": event.text(),
        "label": event.context_fine_grained[:1],
        "labels": event.context_fine_grained,
        "groups": event.context_high_level,
        "action": event.action,
        "sa_spans": None if spans is None else json.dumps(spans),
        "timing": event.timing,
        "split": event.split,
        "in_vehicle_explanation": event.in_vehicle_explanation,
        "post_explanation": event.post_explanation,
    }
    others = (event.model_extra or {}).items()
    return ours | {name: value for name, value in others if name not in ours and not isinstance(value, list | dict)}


def _video(folder: Path, assets: Any, where: Path) -> Path:
    """The front camera's clip, which need not exist."""
    named = (path for path in _strings(assets) if _CAMERA in Path(path).parts[:-1])
    path = Path(max(named, key=_is_video, default=f"{_CAMERA}/{where.stem}_{_CAMERA}.mp4"))
    if path.is_absolute() or ".." in path.parts:
        raise InputError(f"{where}: assets names {str(path)!r}. Give a path inside {folder}, relative to it.")
    return folder.absolute() / path


def _is_video(path: str) -> bool:
    return str(mimetypes.guess_type(path)[0]).startswith("video/")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
