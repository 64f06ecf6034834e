"""`annotations fit`: adapt an encoder to mark spans, from the bundled events and the user's own."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from xblocks_local.annotation.decoding import TAGS, word_tags
from xblocks_local.annotation.examples import bundled_examples, read_examples
from xblocks_local.annotation.spans import Span, character_f1, presence_f1
from xblocks_local.annotation.tagger import ADAPTER, HEAD, MANIFEST, Manifest, find_spans, weight_hashes
from xblocks_local.annotation.windows import Window, cut_windows
from xblocks_local.context.encoder import Encoder
from xblocks_local.context.panel import model_name, source_hash
from xblocks_local.corpus.tables import Source
from xblocks_local.corpus.text import text_hash
from xblocks_local.errors import InputError
from xblocks_local.files import StrPath, private_folder, value_hash, write_json, written_whole
from xblocks_local.fit.training import add_encoder_lora, extract_adapter, train
from xblocks_local.models import store
from xblocks_local.models.adapter import save_adapter
from xblocks_local.models.network import load_network, token_vectors
from xblocks_local.models.profiles import DEFAULT_PROFILE, Profile, load_profile
from xblocks_local.terminal import note

_RANK = 32
_RATE = 5e-4
_PASSES = 4
_BATCH = 16
_SORTED_WITHIN = 512
_HELD_SHARE = 0.05
_UNPUNCTUATED_SHARE = 0.05
_SMOOTHING = 0.05

Batch = list[tuple[Window, np.ndarray]]
"""Windows, each with the tags of its text's words."""


class _Learner(torch.nn.Module):
    """The encoder with LoRA, and a linear map from each token's vector to the tags."""

    def __init__(self, source: Path) -> None:
        super().__init__()
        self.model = load_network(source)
        add_encoder_lora(self.model, _RANK)
        self.head = torch.nn.Linear(self.model[0].auto_model.config.hidden_size, len(TAGS), device=self.model.device)
        for weight in self.head.parameters():
            torch.nn.init.zeros_(weight)

    def loss(self, batch: Batch) -> Any:
        scores = self.head(token_vectors(self.model, [window.tokens for window, _ in batch]))
        wanted = np.concatenate([np.where(window.words >= 0, tags[window.words], -1) for window, tags in batch])
        wanted = torch.from_numpy(wanted).to(scores.device)
        return torch.nn.functional.cross_entropy(scores, wanted, ignore_index=-1, label_smoothing=_SMOOTHING)


def fit_tagger(
    output: StrPath, *, examples: Sequence[Source] = (), alone: bool = False, profile: str | Profile = DEFAULT_PROFILE
) -> Manifest:
    """Learn from tables with `text` and `sa_spans`, and unless `alone` from the bundled events too.

    It adapts the profile's quick encoder, or else its encoder. An interrupted fit carries on when given again.
    """
    profile, output = load_profile(profile), Path(output)
    if output.exists():
        raise InputError(f"{output} exists already, and a fitted tagger never changes. Choose a new folder.")
    marked = {} if alone else bundled_examples()
    for table in examples:
        marked |= read_examples(table)
    if not marked:
        raise InputError("--alone leaves nothing to learn from. Add --examples.")
    texts = sorted(marked, key=text_hash)
    held, learn = texts[: (count := int(_HELD_SHARE * len(texts)))], texts[count:]
    model = profile.encoders[-1]
    source, base = store.require_source(model, profile=profile.name), source_hash(model, profile)

    note(f"Learning from {len(learn):,} examples. If this is stopped, the same command carries on.")
    workspace = private_folder(output.with_name(f"{output.name}.fitting"))
    learner, batches = _Learner(source), _batches(Encoder(model), {text: marked[text] for text in learn})
    checkpoint = workspace / f"{value_hash([base, marked])[:16]}.safetensors"
    train(learner, batches, learner.loss, rate=_RATE, title="Steps", checkpoint=checkpoint)

    with written_whole(output) as draft:
        save_adapter(extract_adapter(learner.model), private_folder(draft) / ADAPTER)
        save_file(learner.head.state_dict(), draft / HEAD)
        gold, answers = [marked[text] for text in held], find_spans(Encoder(model, draft / ADAPTER), draft, held)
        scores = {score.__name__: score(gold, answers).value for score in (presence_f1, character_f1)}
        manifest = Manifest(
            model=model_name(model),
            sha256=base,
            examples=len(marked),
            examples_sha256=value_hash(marked),
            held_out=len(held),
            scores={name: round(value, 4) for name, value in scores.items() if value is not None},
            files=weight_hashes(draft),
        )
        write_json(draft / MANIFEST, manifest.model_dump())
    shutil.rmtree(workspace)
    return manifest


def _batches(encoder: Encoder, marked: dict[str, list[Span]]) -> list[Batch]:
    """Whole passes, with like lengths together. A few texts lose their punctuation, as raw transcripts have none."""
    random, batches = np.random.default_rng(0), []
    for _ in range(_PASSES):
        texts = [re.sub("[.,;:!?]", " ", t) if random.random() < _UNPUNCTUATED_SHARE else t for t in marked]
        tags = list(map(word_tags, texts, marked.values()))
        windows = [window for window in cut_windows(encoder, texts) if window.words.max() >= 0]
        for part in np.array_split(random.permutation(len(windows)), 1 + len(windows) // _SORTED_WITHIN):
            lessons = sorted(((windows[at], tags[windows[at].text]) for at in part), key=lambda e: len(e[0].tokens))
            batches += [lessons[at : at + _BATCH] for at in random.permutation(range(0, len(lessons), _BATCH))]
    return batches
