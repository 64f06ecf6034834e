"""BLEU-4, ROUGE-L, METEOR and BERTScore, each from its usual library, with one reference for each text."""

import io
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import nltk
import sacrebleu
from nltk.corpus.reader.wordnet import WordNetCorpusReader
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer

from xblocks_local.errors import InputError
from xblocks_local.files import value_hash
from xblocks_local.models.store import weights_hash
from xblocks_local.narrate.bench.protocol import Protocol
from xblocks_local.terminal import note

_LEXICOGRAPHER_FILES = 45
_LONGEST = 510


class _PlainWordNet(WordNetCorpusReader):
    """WordNet as systems package it, without two files that NLTK's copy has and synonyms do not need."""

    def open(self, file: str) -> Any:
        if file == "lexnames":
            return io.StringIO("".join(f"{number} file{number} 0\n" for number in range(_LEXICOGRAPHER_FILES)))
        return super().open(file)

    def map_wn(self, version: str = "wordnet") -> None:
        return None


def find_wordnet() -> Any:
    """The system's WordNet, or else the one among NLTK's data. None if there is neither."""
    if Path(folder := os.environ.get("WNSEARCHDIR", "/usr/share/wordnet"), "index.noun").is_file():
        nltk.data.path.append(folder)
        return folder
    for name in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        with suppress(LookupError):
            return nltk.data.find(name)
    return None


class TextMetrics:
    """A metric whose data is not installed is left out, never computed in another way."""

    def __init__(self, protocol: Protocol, device: str) -> None:
        self._name, self._device = protocol.model("bertscore"), device
        self._wordnet_root = find_wordnet()
        if self._wordnet_root is None:
            note("METEOR is left out: it needs WordNet. Install Debian's wordnet-base, or NLTK's wordnet data.")
        self._encoder: Path | None = None
        try:
            self._encoder = protocol.source("bertscore")
        except InputError as error:
            note(f"BERTScore is left out. {error}")
        weights = self._encoder and weights_hash(self._encoder)
        self.identity = value_hash([self._wordnet_root is not None, self._name, weights])

    def score(self, references: Sequence[str], texts: Sequence[str]) -> dict[str, float]:
        """BLEU is over the corpus; the others are means over the texts. An empty text scores 0."""
        pairs = list(zip(references, texts, strict=True))
        rouge = RougeScorer(["rougeL"])
        scores = {
            "bleu_4": sacrebleu.corpus_bleu(texts, [references], force=True).score / 100,
            "rouge_l": fmean(rouge.score(*pair)["rougeL"].fmeasure for pair in pairs),
        }
        if self._wordnet_root is not None:
            words = (map(_words, pair) for pair in pairs)
            scores["meteor"] = fmean(single_meteor_score(*pair, wordnet=self._wordnet) for pair in words)
        if self._encoder:
            scores["bertscore"] = self._bertscore([pair for pair in pairs if pair[1].strip()]) / len(pairs)
        return scores

    @cached_property
    def _wordnet(self) -> WordNetCorpusReader:
        with warnings.catch_warnings(action="ignore"):  # that it has no other languages
            return _PlainWordNet(self._wordnet_root, None)

    def _bertscore(self, pairs: Sequence[tuple[str, str]]) -> float:
        """The sum of the pairs' F1, without idf or rescaling, as `bert_score.score` gives by default."""
        from bert_score.utils import bert_cos_score_idf

        if not pairs:
            return 0.0
        model, tokenizer = self._bert
        weights = defaultdict(lambda: 1.0, {tokenizer.sep_token_id: 0.0, tokenizer.cls_token_id: 0.0})
        references, texts = map(list, zip(*pairs, strict=True))
        return float(bert_cos_score_idf(model, references, texts, tokenizer, weights, device=self._device)[:, 2].sum())

    @cached_property
    def _bert(self) -> tuple[Any, Any]:
        """Cut at the layer that BERTScore's authors chose for a model of this name; any other model is used whole."""
        from bert_score.utils import model2layers
        from transformers import AutoModel, AutoTokenizer

        from xblocks_local.narrate.bench.training import load, load_model

        assert self._encoder
        layers = model2layers.get(self._name) or model2layers.get(Path(self._name).name)
        model = load_model(AutoModel, self._encoder, self._device, **({"num_hidden_layers": layers} if layers else {}))
        return model, load(AutoTokenizer, self._encoder, add_prefix_space=True, model_max_length=_LONGEST)


def _words(text: str) -> list[str]:
    """NLTK's own splitter of sentences needs a download."""
    return [word for part in re.split(r"(?<=[.!?])\s+", text) for word in nltk.word_tokenize(part, preserve_line=True)]
