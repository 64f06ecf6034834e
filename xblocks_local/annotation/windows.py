"""Reading a text of any length in overlapping windows, to give each word its chances of each tag."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from xblocks_local.annotation.decoding import TAGS, words
from xblocks_local.context.encoder import Encoder

_WINDOW = 96
_OVERLAP = 32
_WINDOWS_AT_ONCE = 512


@dataclass(frozen=True)
class Window:
    """Part of the text numbered `text`. `words` has each token's word, or -1 for the tokens that frame it."""

    text: int
    tokens: list[int]
    words: np.ndarray


def cut_windows(encoder: Encoder, texts: Sequence[str]) -> list[Window]:
    tokenizer = encoder.new_tokenizer()
    tokenizer.enable_truncation(_WINDOW, stride=_OVERLAP)
    tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text is only text
    starts = [words(text)[:, 0] for text in texts]
    return [
        Window(at, part.ids, np.searchsorted(starts[at], [end for _, end in part.offsets]) - 1)
        for at, first in enumerate(tokenizer.encode_batch(list(texts)))
        for part in (first, *first.overflowing)
    ]


def word_scores(encoder: Encoder, head: dict[str, np.ndarray], texts: Sequence[str]) -> list[np.ndarray]:
    """For each text, words by tags: a mean of log chances, in which tokens near a window's edge count for less."""
    sums = [np.zeros((len(words(text)), len(TAGS) + 1)) for text in texts]
    windows = cut_windows(encoder, texts)
    for start in range(0, len(windows), _WINDOWS_AT_ONCE):
        batch = windows[start : start + _WINDOWS_AT_ONCE]
        for window, vectors in zip(batch, encoder.token_vectors([each.tokens for each in batch]), strict=True):
            chances = log_softmax(vectors @ head["weight"].T + head["bias"], axis=1)
            weights = np.bartlett(len(chances) + 2)[1:-1, None]
            inside = window.words >= 0
            np.add.at(sums[window.text], window.words[inside], np.hstack([weights * chances, weights])[inside])
    return [each[:, :-1] / np.maximum(each[:, -1:], 1e-9) for each in sums]
