"""From each word's chances to spans. Tag 0 is no level, and the others follow `LEVELS`."""

import re
from collections.abc import Sequence

import numpy as np

from xblocks_local.annotation.spans import LEVELS, Span

TAGS = ["", *LEVELS]

_JOINING = ",;:\u2013\u2014"
_PUNCTUATION = f".!?…{_JOINING}"
# Only spaces and punctuation part words, so no span ends inside an emoji or before an accent.
_WORD = re.compile(rf"[{_PUNCTUATION}]+|(?:[^\s{_PUNCTUATION}]|(?<=\d)[.,:](?=\d))+")
_SWITCH_COST = 3.0
_SWITCH_COST_AT_PUNCTUATION = 1.0
_LEANING_TO_ABSENT = 2.0


def words(text: str) -> np.ndarray:
    """The start and end of each word or run of punctuation."""
    return np.array([match.span() for match in _WORD.finditer(text)], int).reshape(-1, 2)


def word_tags(text: str, spans: Sequence[Span]) -> np.ndarray:
    """Each word takes the level of the last span that holds its middle."""
    middles = words(text).mean(axis=1)
    tags = np.zeros(len(middles), int)
    for span in spans:
        tags[(span["start"] <= middles) & (middles < span["end"])] = TAGS.index(span["label"])
    return tags


def decode(text: str, scores: np.ndarray) -> list[Span]:
    """`scores` is words by tags, in log chances. A level seldom changes inside a clause, so that costs more."""
    bounds = words(text).tolist()
    if not bounds:
        return []
    marks = np.array([text[start] in _PUNCTUATION for start, _ in bounds])
    costs = np.where(marks[1:] | marks[:-1], _SWITCH_COST_AT_PUNCTUATION, _SWITCH_COST)
    tags = _with_absent_levels(_best_path(scores, costs), scores, costs)
    spans = []
    for run in np.split(np.arange(len(tags)), np.flatnonzero(np.diff(tags)) + 1):
        spoken = run[~marks[run]]
        if tags[run[0]] and len(spoken):
            last = spoken[-1] if text[bounds[run[-1]][0]] in _JOINING else run[-1]
            spans.append(Span(start=bounds[spoken[0]][0], end=bounds[last][1], label=TAGS[tags[run[0]]]))
    return spans


def _with_absent_levels(tags: np.ndarray, scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """A doubtful clause is usually marked if nothing else has its level. So unmarked words get a second chance."""
    every = np.arange(len(TAGS))
    seen = scores.any(axis=1, keepdims=True)  # the tokenizer drops invisible characters
    leaning = _LEANING_TO_ABSENT * np.where(seen, ~np.isin(every, [0, *tags]), 0)
    free = (tags[:, None] == 0) | (tags[:, None] == every)
    return _best_path(np.where(free, scores + leaning, -np.inf), costs)


def _best_path(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Viterbi, where `costs` has the price of changing tag between each word and the next."""
    best, steps, same = scores[0], [], np.arange(scores.shape[1])
    for row, cost in zip(scores[1:], costs, strict=True):
        switched = best.max() - cost
        steps.append(np.where(best >= switched, same, best.argmax()))
        best = np.maximum(best, switched) + row
    path = [best.argmax()]
    for step in reversed(steps):
        path.append(step[path[-1]])
    return np.array(path[::-1])
