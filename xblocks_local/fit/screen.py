"""Adapting the encoder, so that texts and traces lie near their labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from xblocks_local.context.screen import SCALE, Head, definition_vectors
from xblocks_local.corpus.text import fold
from xblocks_local.fit.lessons import Lesson
from xblocks_local.fit.training import add_encoder_lora, extract_adapter, train
from xblocks_local.models.adapter import Adapter
from xblocks_local.models.network import load_network
from xblocks_local.taxonomy import Taxonomy

_NARROW_BELOW = 512  # a narrow encoder learns best at twice the rank and a higher rate
_RANK = 16
_RATE = 3e-4
_BATCH = 32
_SMALL_BATCH = 16
_SORTED_WITHIN = 1024
_TRACE_SHARE = 0.15
_SMOOTHING = 0.02
_SIDE_LABEL_SHARE = 0.1
_SET_WEIGHT = 0.3
_SEEDING_EXAMPLES = 10
_FEW_A_LABEL = 6


class ScreenLearner(torch.nn.Module):
    """The encoder with LoRA, a centre for each label, and a head for label sets."""

    def __init__(
        self, source: Path, taxonomy: Taxonomy, lessons: Sequence[Lesson], start: tuple[Adapter, Head] | None = None
    ) -> None:
        super().__init__()
        self.model, self._taxonomy = load_network(source), taxonomy
        self._numbers = {name: number for number, name in enumerate(taxonomy.names)}
        head = start[1] if start else self._head_from_means(lessons)
        self._small = self.model[0].auto_model.config.hidden_size < _NARROW_BELOW
        rank = _RANK * (2 if self._small else 1)
        add_encoder_lora(self.model, rank, start[0] if start else None)
        # Adam moves every number at one rate, so the heads are held at a size for which that rate suits.
        self.centres, self.set_weights, self.set_bias = (
            torch.nn.Parameter(torch.tensor(values, dtype=torch.float32, device=self.model.device))
            for values in (head.centres, head.set_weights / SCALE, head.set_bias / SCALE)
        )

    def learn(self, course: Sequence[Lesson], *, title: str, checkpoint: Path, pace: float = 1.0) -> None:
        rate = _RATE * pace * (1.6 if self._small else 1)
        train(self, self._batches(course), self._loss, rate=rate, title=title, checkpoint=checkpoint)

    def result(self, learnt: Sequence[Lesson]) -> tuple[Adapter, Head]:
        """With only a few examples a label, the mean of their vectors is a better centre than the learnt one."""
        parts = functional.normalize(self.centres), SCALE * self.set_weights, SCALE * self.set_bias
        head = Head(*(part.detach().cpu().numpy() for part in parts))
        if len(self._taxonomy.examples) <= _FEW_A_LABEL * len(self._numbers):
            head = replace(head, centres=self._head_from_means(learnt).centres)
        return extract_adapter(self.model), head

    def _head_from_means(self, lessons: Sequence[Lesson]) -> Head:
        """Each centre is the mean of its definition and a few of its examples."""
        chosen = [
            [lesson.text for lesson in lessons if name in lesson.right][:_SEEDING_EXAMPLES] for name in self._numbers
        ]
        distinct = list(dict.fromkeys(text for texts in chosen for text in texts))
        encode = partial(self.model.encode, normalize_embeddings=True, show_progress_bar=False)
        vectors = dict(zip(distinct, encode(distinct), strict=True))
        centres = definition_vectors(encode, self._taxonomy.labels)
        centres += [sum((vectors[text] for text in texts), np.zeros_like(centres[0])) for texts in chosen]
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        own = np.mean([vectors[text] @ centres[at] for at, texts in enumerate(chosen) for text in texts])
        return Head(centres, SCALE * centres, np.full(len(centres), -SCALE * own * 0.85))

    def _batches(self, course: Sequence[Lesson]) -> list[list[Lesson]]:
        """The course, with traces and definitions mixed in for the projection. Like lengths go together."""
        random = np.random.default_rng(0)
        traces = [Lesson(lesson.reasoning, lesson.labels[:1]) for lesson in course if random.random() < _TRACE_SHARE]
        definitions = [
            Lesson(text, (label.name,))
            for label in self._taxonomy.labels
            for text in dict.fromkeys((label.description, fold(label.name)))
        ] * min(4, 1 + len(course) // (30 * len(self._numbers)))
        extras = traces + definitions
        places = np.concatenate([np.linspace(0, 1, len(course)), random.random(len(extras))])
        everything = [*course, *extras]
        items = [everything[at] for at in np.argsort(places)]
        size = _BATCH if len(items) > 6000 else _SMALL_BATCH
        texts = list({lesson.text for lesson in items})
        lengths = dict(zip(texts, map(len, self.model.tokenizer(texts, truncation=True)["input_ids"]), strict=True))
        batches = []
        for start in range(0, len(items), within := min(_SORTED_WITHIN, max(size, len(items) // 8))):
            part = sorted(items[start : start + within], key=lambda lesson: lengths[lesson.text])
            batches += [part[at : at + size] for at in random.permutation(range(0, len(part), size))]
        return batches

    def _loss(self, batch: list[Lesson]) -> Any:
        applies = torch.zeros(len(batch), len(self._numbers), device=self.centres.device)
        main = torch.zeros_like(applies)
        for row, lesson in enumerate(batch):
            numbers = [self._numbers[label] for label in lesson.labels]
            applies[row, numbers] = 1
            main[row, numbers] = _SIDE_LABEL_SHARE if lesson.ranked else 1
            main[row, numbers[0]] = 1
        features = self.model.preprocess([lesson.text for lesson in batch])
        features = {
            name: value.to(main.device) if torch.is_tensor(value) else value for name, value in features.items()
        }
        vectors = functional.normalize(self.model(features)["sentence_embedding"])
        scores = SCALE * vectors @ functional.normalize(self.centres).T
        set_scores = SCALE * (vectors @ self.set_weights.T + self.set_bias)
        main_loss = functional.cross_entropy(scores, main / main.sum(1, keepdim=True), label_smoothing=_SMOOTHING)
        set_loss = functional.binary_cross_entropy_with_logits(set_scores, applies, reduction="sum") / len(batch)
        return main_loss + _SET_WEIGHT * set_loss
