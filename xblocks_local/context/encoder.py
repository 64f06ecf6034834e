"""The sentence encoder, which serves the screen, the projection and the span tagger."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
from joblib import cpu_count
from tokenizers import Tokenizer

from xblocks_local.models import store
from xblocks_local.models.adapter import load_adapter
from xblocks_local.models.graph import OUTPUTS, TOKENIZER, encoder_graph, open_graph
from xblocks_local.models.memory import release_memory
from xblocks_local.models.network import load_network, token_vectors

_BATCH_TOKENS = 384
_CUDA_BATCH = 256


class Encoder:
    """Uses CUDA when it is there. The weights load when the first text needs them."""

    def __init__(self, model: str, adapter: Path | None = None) -> None:
        self._source, self._adapter = store.require_source(model), adapter
        self._graph = encoder_graph(self._source)
        self._tokenizer = self.new_tokenizer()
        self.max_tokens = cast(dict[str, int], self._tokenizer.truncation)["max_length"]
        self._cuda = _has_cuda()

    def new_tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self._graph / TOKENIZER))

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Each text's number of tokens. A text that would be cut has more than `max_tokens`."""
        return [len(each) + sum(map(len, each.overflowing)) for each in self._tokenizer.encode_batch_fast(list(texts))]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors, one row for each text."""
        if self._cuda:
            vectors = self._model.encode(list(texts), batch_size=_CUDA_BATCH, show_progress_bar=False)
        else:
            tokens = [each.ids for each in self._tokenizer.encode_batch_fast(list(texts))]
            vectors = np.array(self._run_unpadded(OUTPUTS[0], tokens)) if tokens else np.zeros((0, 0), np.float32)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    def token_vectors(self, tokens: Sequence[list[int]]) -> list[np.ndarray]:
        """For each list of tokens, a row for each token."""
        if not self._cuda:
            return self._run_unpadded(OUTPUTS[1], tokens)
        vectors = token_vectors(self._model.requires_grad_(False), tokens)
        return [each.numpy() for each in vectors.cpu().split(list(map(len, tokens)))]

    @cached_property
    def _model(self) -> Any:
        adapter = load_adapter(self._adapter) if self._adapter else {}
        model = load_network(self._source, adapter) if self._cuda else open_graph(self._graph, adapter)
        release_memory()
        return model

    def _run_unpadded(self, output: str, tokens: Sequence[list[int]]) -> list[np.ndarray]:
        """A batch holds texts of one length, and each core takes whole batches, the largest first."""
        by_length = defaultdict(list)
        for at, each in enumerate(tokens):
            by_length[len(each)].append(at)
        batches = [
            batch
            for length, places in by_length.items()
            for batch in np.array_split(places, min(len(places), -(-len(places) * length // _BATCH_TOKENS)))
        ]
        batches.sort(key=lambda batch: -len(batch) * len(tokens[batch[0]]))
        session = self._model
        with ThreadPoolExecutor(cpu_count(only_physical_cores=True)) as pool:
            parts = pool.map(lambda batch: session.run([output], {"tokens": [tokens[at] for at in batch]})[0], batches)
            found = dict(zip(chain(*batches), chain(*parts), strict=True))
        return [found[at] for at in range(len(tokens))]


def _has_cuda() -> bool:
    """Asking PyTorch takes longer than labelling a small file, so it is asked only where the driver is installed."""
    if not shutil.which("nvidia-smi"):
        return False
    import torch

    return torch.cuda.is_available()
