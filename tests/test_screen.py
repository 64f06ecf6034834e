"""The encoders, the two stages of the screen, and the bundled fit."""

from types import SimpleNamespace

import numpy as np
import pytest

import xblocks_local
from xblocks_local.context.encoder import Encoder
from xblocks_local.context.screen import ENCODER_FILES, Head, fitted_screen
from xblocks_local.models.profiles import load_profile


def encoder(vectors, read):
    def encode(texts):
        read.extend(texts)
        return np.array([vectors[text] for text in texts])

    return SimpleNamespace(encode=encode, lengths=lambda texts: list(map(len, texts)), max_tokens=10)


def test_the_main_encoder_reads_only_what_the_quick_one_doubts_or_would_cut(tmp_path):
    for _, name in ENCODER_FILES:
        Head(np.eye(2), np.eye(2), np.zeros(2)).save(tmp_path / name)
    quick = {"clear": [1, 0], "close": [0.72, 0.69], "far too long for it": [1, 0]}
    read = []
    screen = fitted_screen([encoder(dict.fromkeys(quick, (0, 1)), read), encoder(quick, [])], tmp_path)
    clear, close, long = screen(list(quick))
    assert read == ["close", "far too long for it"]
    assert (clear.scores.argmax(), close.scores.argmax(), long.scores[0]) == (0, 1, 0)
    assert close.scores[0] > 0


@pytest.mark.models
@pytest.mark.parametrize("number", [0, 1])
def test_the_graph_gives_pytorchs_vectors_with_an_adapter(number):
    model, adapter = load_profile().encoders[number], xblocks_local.load_taxonomy().folder / ENCODER_FILES[number][0]
    texts = ["Braking, kangaroo.", "The bus pulls out 🚌 so I let it in", "Stop", "Slowing, wombat.", "go " * 500]
    graph = Encoder(model, adapter)
    pytorch = Encoder(model, adapter)
    graph._cuda, pytorch._cuda = False, True  # CUDA's code, which runs on a CPU too
    np.testing.assert_allclose(graph.encode(texts), pytorch.encode(texts), atol=1e-4)
    tokens = [each.ids for each in graph.new_tokenizer().encode_batch(texts[:4])]
    np.testing.assert_allclose(*(np.vstack(each.token_vectors(tokens)) for each in (graph, pytorch)), atol=1e-3)
    assert [length > graph.max_tokens for length in graph.lengths(texts)] == [False] * 4 + [True]


@pytest.mark.models
def test_the_bundled_taxonomy_needs_no_training_to_give_traces():
    found = xblocks_local.explain("The car waits because a woman is crossing the street.")
    assert found.row["label"] == "Pedestrian Interaction"
    assert [vote["label"] for vote in found.votes] == ["Pedestrian Interaction"] * 3
    assert all("cross" in vote["trace"] for vote in found.votes)
