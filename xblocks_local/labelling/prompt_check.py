"""`prompt-check`: one round of the paper's Algorithm 1."""

import json
from dataclasses import dataclass
from typing import Any

from xblocks_local.corpus import read_corpus
from xblocks_local.corpus.tables import Source, split_labels
from xblocks_local.corpus.text import text_hash
from xblocks_local.errors import InputError
from xblocks_local.files import StrPath, home, value_hash, write_json
from xblocks_local.labelling.classify import run_panel
from xblocks_local.labelling.voters import assemble
from xblocks_local.models.profiles import DEFAULT_PROFILE, Profile
from xblocks_local.taxonomy import Taxonomy, load_taxonomy, read_examples


@dataclass(frozen=True)
class PromptCheck:
    """`errors` have `text`, `expected`, `label` and `votes`. The last three fields compare with the prompt before."""

    rows: int
    accuracy: float
    threshold: float
    accepted: bool
    errors: list[dict[str, Any]]
    learnt: int
    previous_accuracy: float | None
    mended: list[str]
    broken: list[str]


def check_prompt(
    source: Source,
    *,
    taxonomy: StrPath | Taxonomy | None = None,
    profile: str | Profile = DEFAULT_PROFILE,
    mode: str = "race",
    prompt: StrPath | None = None,
    threshold: float = 0.9,
) -> PromptCheck:
    """Score a prompt, with its taxonomy's definitions, on a small table of `text` and `label`."""
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold is a share between 0 and 1, not {threshold}.")
    taxonomy = load_taxonomy(taxonomy)
    gold = read_examples(source, taxonomy, every_split=True)
    panel = assemble(taxonomy, profile, mode, prompt)
    run = run_panel(read_corpus(gold.select("text")), panel)
    rows = [
        {"text": row["text"], "expected": main or labels, "label": row["label"], "votes": row["votes"]}
        for row, (main, labels) in zip(run.traces(), gold.select("label", "labels").iter_rows(), strict=True)
    ]
    right = [row["label"] in split_labels(row["expected"]) for row in rows]
    check = value_hash([gold.select("text", "labels").rows(), panel.profile.name, panel.mode])
    before = _swap_history(check, value_hash(panel.describe()), right)
    changes = list(zip(gold["text"], before or right, right, strict=True))
    accuracy = sum(right) / len(right)
    return PromptCheck(
        rows=len(rows),
        accuracy=accuracy,
        threshold=threshold,
        accepted=accuracy >= threshold,
        errors=[row for row, is_right in zip(rows, right, strict=True) if not is_right],
        learnt=len(run.learnt() & set(map(text_hash, gold["text"]))),
        previous_accuracy=sum(before) / len(before) if before else None,
        mended=[text for text, was, now in changes if now and not was],
        broken=[text for text, was, now in changes if was and not now],
    )


def _swap_history(check: str, prompt: str, right: list[bool]) -> list[bool] | None:
    """Record which rows this prompt got right, and give the same for the last other prompt. No text is kept."""
    path = home("prompt-checks") / f"{check[:24]}.json"
    earlier = [entry for entry in (json.loads(path.read_bytes()) if path.exists() else []) if entry[0] != prompt]
    write_json(path, [*earlier[-1:], [prompt, right]])
    return earlier[-1][1] if earlier else None
