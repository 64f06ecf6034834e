"""The trained classifiers of T1 to T3: text encoders, the perceptron, and text with kinematics."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from xblocks_local.errors import InputError
from xblocks_local.narrate.bench.classifiers import decided, validation_f1
from xblocks_local.narrate.bench.protocol import Protocol
from xblocks_local.narrate.bench.scoring import indicators
from xblocks_local.narrate.bench.tasks import Answer, Example, Trial, features
from xblocks_local.narrate.bench.training import batches, load, load_model, train

Forward = Callable[[Sequence[Example]], Any]

# The paper gives no settings for its perceptrons, and those of the text models would barely move one.
_PERCEPTRON = Protocol(epochs=50, batch_size=32, learning_rate=1e-3)
_HIDDEN = 128
_DROPOUT = 0.1


def encoder(trial: Trial) -> list[Answer]:
    torch.manual_seed(trial.seed)
    head = {"num_labels": len(trial.classes), "ignore_mismatched_sizes": True}
    model = load_model(AutoModelForSequenceClassification, trial.model, trial.device, **head)
    tokens = _tokens(trial)
    return _classify(trial, model, lambda batch: model(**tokens(batch)).logits)


def perceptron(trial: Trial) -> list[Answer]:
    torch.manual_seed(trial.seed)
    values = _values(trial)
    model = _head(values(trial.train[:1]).shape[1], trial)
    return _classify(replace(trial, protocol=_PERCEPTRON), model, lambda batch: model(values(batch)))


def encoder_with_kinematics(trial: Trial) -> list[Answer]:
    """The first token's vector and the kinematics, side by side, under one head. The encoder learns too."""
    torch.manual_seed(trial.seed)
    text = load_model(AutoModel, trial.model, trial.device)
    tokens, values = _tokens(trial), _values(trial)
    head = _head(text.config.hidden_size + len(trial.train[0].trace), trial)

    def forward(batch: Sequence[Example]) -> Any:
        return head(torch.cat([text(**tokens(batch)).last_hidden_state[:, 0], values(batch)], dim=1))

    groups = [{"params": text.parameters()}, {"params": head.parameters(), "lr": _PERCEPTRON.learning_rate}]
    return _classify(trial, nn.ModuleList([text, head]), forward, groups)


def _head(width: int, trial: Trial) -> Any:
    layers = nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, len(trial.classes))
    return nn.Sequential(*layers).to(trial.device)


def _tokens(trial: Trial) -> Forward:
    tokenizer = load(AutoTokenizer, trial.model, split_special_tokens=True)
    if tokenizer.pad_token is None:
        raise InputError(f"{trial.model} has no padding token. Give --model a text encoder such as BERT.")
    longest = min(trial.protocol.max_length, tokenizer.model_max_length)
    options = {"padding": True, "truncation": True, "max_length": longest, "return_tensors": "pt"}
    return lambda batch: tokenizer([row.explanation for row in batch], **options).to(trial.device)


def _values(trial: Trial) -> Forward:
    rows = [*trial.train, *trial.validation, *trial.test]
    values = torch.from_numpy(features(trial, rows)).to(trial.device)
    places = {row.id: at for at, row in enumerate(rows)}
    return lambda batch: values[[places[row.id] for row in batch]]


def _classify(trial: Trial, model: Any, forward: Forward, groups: Any = None) -> list[Answer]:
    single = trial.setting.target == "action"
    criterion = nn.CrossEntropyLoss() if single else nn.BCEWithLogitsLoss()

    def loss(batch: Sequence[Example]) -> Any:
        wanted = torch.from_numpy(indicators([row.gold for row in batch], trial.classes))
        return criterion(forward(batch), wanted.float().to(trial.device))

    @torch.no_grad()
    def answers(rows: Sequence[Example]) -> list[Answer]:
        logits = torch.cat([forward(batch) for batch in batches(rows, trial)])
        return decided(trial, (logits if single else logits.sigmoid()).cpu().numpy())

    train(trial, model, loss, lambda: validation_f1(trial, answers(trial.validation)), groups)
    return answers(trial.test)
