"""The baselines of T4 that answer from the training explanations: retrieval, and our templates."""

from collections import defaultdict
from random import Random

import numpy as np
from sklearn.preprocessing import normalize

from xblocks_local.narrate.bench.tasks import Answer, Example, Trial, features
from xblocks_local.syntax.generation import generate

_TEXTS_A_LABEL = 20


def by_labels(trial: Trial) -> list[Answer]:
    """A random explanation among those most alike in whichever of action and context the baseline is given."""
    random = Random(trial.seed)

    def choose(row: Example) -> Answer:
        likeness = [_likeness(row, other) for other in trial.train]
        best = max(likeness)
        return random.choice([other.gold for other, like in zip(trial.train, likeness, strict=True) if like == best])

    return list(map(choose, trial.test))


def _likeness(one: Example, other: Example) -> tuple[bool, float]:
    shared, either = {*one.context} & {*other.context}, {*one.context, *other.context}
    return one.action == other.action, len(shared) / (len(either) or 1)


def nearest(trial: Trial) -> list[Answer]:
    """By the cosine of the video vectors. With kinematics, both are standardised, so that they count alike."""

    def vectors(rows: list[Example]) -> np.ndarray:
        if not rows[0].trace:
            return normalize([row.video for row in rows])
        return np.hstack([normalize(features(trial, rows, name)) for name in ("video", "trace")])

    return [trial.train[at].gold for at in (vectors(trial.test) @ vectors(trial.train).T).argmax(axis=1)]


def templates(trial: Trial) -> list[Answer]:
    """`generate`, from the training explanations of the same action and first context, or else the same action."""

    def labels(row: Example) -> tuple[str, ...]:
        return f"{row.action} in {row.context[0]}", row.action, "any event"

    wanted = {label for row in trial.test for label in labels(row)}
    table = [{"text": row.gold[0], "label": label} for row in trial.train for label in labels(row) if label in wanted]
    written = defaultdict(list)
    for label, text in generate(table, count=_TEXTS_A_LABEL, seed=trial.seed).select("label", "text").iter_rows():
        written[label].append(text)
    random = Random(trial.seed)
    return [[random.choice(next(filter(None, map(written.get, labels(row))), [""]))] for row in trial.test]
