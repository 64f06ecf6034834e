"""The folder that `annotate` writes: a run for the contexts, a run for the actions, and a store of spans."""

import json
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from xblocks_local.corpus import set_aside
from xblocks_local.corpus.tables import split_labels
from xblocks_local.errors import InputError
from xblocks_local.files import StrPath, private_folder, sweep_partial
from xblocks_local.runs import Run, open_run
from xblocks_local.runs.publishing import published
from xblocks_local.runs.run import OUR_COLUMNS, writing
from xblocks_local.runs.store import FILE, Store

CONTEXTS, ACTIONS, SPANS = "contexts", "actions", "spans"
TABLE = "annotations.jsonl"
_FIELDS = ["contexts", "groups", "action", "sa_spans", "reviewed"]
_TABLES = (
    "spans (text TEXT PRIMARY KEY, spans TEXT NOT NULL)",
    "reviews (text TEXT NOT NULL, id TEXT NOT NULL, spans TEXT NOT NULL, PRIMARY KEY (text, id))",
)
# A review follows its text, so it outlasts a shift of row numbers. Of several for one text, a row's own comes first.
_REVIEW = "SELECT spans FROM reviews WHERE text = ? ORDER BY id = ? DESC, rowid DESC LIMIT 1"


class Annotations:
    """It needs neither the input nor the models."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def contexts(self) -> Run:
        return self._run(CONTEXTS)

    @property
    def actions(self) -> Run:
        return self._run(ACTIONS)

    def _run(self, layer: str) -> Run:
        run = open_run(self.path / layer)
        weakref.finalize(run, id, self)  # holds this object, and so a temporary folder, while the run is in use
        return run

    def rows(self) -> Iterator[dict[str, Any]]:
        """The lines of `annotations.jsonl`: one for each input row, in order."""
        contexts, run = self.contexts.labels(), self.actions
        group_of = {label.name: label.group for label in self.contexts.taxonomy.labels}
        ours = contexts.select("id", "text", "labels", "needs_review", "status").iter_rows()
        actions = run.labels().select("label", "needs_review", "status").iter_rows()
        theirs = set_aside(contexts.drop(OUR_COLUMNS), _FIELDS)
        with closing(Store(self.path / SPANS / FILE)) as store:
            for at, ((key, text, labels, doubt, status), action) in enumerate(zip(ours, actions, strict=True)):
                review = store.query(_REVIEW, text, key)
                spans = review or store.query("SELECT spans FROM spans WHERE text = ?", text)
                names = split_labels(labels)
                yield {
                    "id": key,
                    "text": text,
                    "contexts": names,
                    "groups": list(dict.fromkeys(filter(None, map(group_of.get, names)))),
                    "action": action[0],
                    "sa_spans": json.loads(spans[0][0]) if spans else [],
                    "needs_review": doubt or action[1],
                    "reviewed": bool(review),
                    "status": action[2] if status == "ok" else status,
                } | (theirs.row(at, named=True) if theirs.width else {})

    def publish(self, store: Store) -> None:
        """Write `annotations.jsonl`. One that someone edited is kept beside."""
        with published(self.path / TABLE, store) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(json.dumps(row) + "\n" for row in self.rows())


def is_begun(folder: Path) -> bool:
    return (folder / SPANS / FILE).is_file()


def open_annotations(path: StrPath | Annotations) -> Annotations:
    """Open a folder that `annotate` finished, without the models."""
    opened = path if isinstance(path, Annotations) else Annotations(Path(path))
    if not is_begun(opened.path):
        raise InputError(f"{opened.path} holds no annotations. Name a folder that `xblocks annotate` wrote.")
    with closing(Store(opened.path / SPANS / FILE)) as store:
        marked = store.record().get("input")
    if not marked or any(run.info["input"]["sha256"] != marked for run in (opened.contexts, opened.actions)):
        raise InputError(f"{opened.path} is unfinished. Give the command that began it again, to finish it.")
    return opened


@contextmanager
def editing(folder: Path) -> Iterator[Store]:
    """Be the folder's only writer, with its store of spans open."""
    with writing(private_folder(folder / SPANS)) as store:
        sweep_partial(folder)
        for table in _TABLES:
            store.query(f"CREATE TABLE IF NOT EXISTS {table}")
        yield store
