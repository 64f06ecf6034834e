"""The language models of T4, which write an explanation from an event's action, contexts and kinematics."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from xblocks_local.errors import InputError
from xblocks_local.narrate.bench.protocol import SAMPLES
from xblocks_local.narrate.bench.tasks import Answer, Example, Trial
from xblocks_local.narrate.bench.training import batches, load, load_model, train
from xblocks_local.terminal import progress

_LONGEST_ANSWER = 64
_IGNORED = -100
_REQUEST = "You are the driver in this event. In one or two short sentences, say what you did and why."


def _described(row: Example) -> str:
    speed, acceleration = (" ".join(f"{v:z.1f}" for v in part) for part in (row.trace[:SAMPLES], row.trace[SAMPLES:]))
    return f"action: {row.action}; context: {', '.join(row.context)}; speed: {speed}; acceleration: {acceleration}"


def fine_tuned(trial: Trial) -> list[Answer]:
    """An encoder-decoder or a causal model. The epoch is chosen by validation loss."""
    torch.manual_seed(trial.seed)
    model, tokenizer = _open(trial, split_special_tokens=True)
    cut = {"truncation": True, "max_length": trial.protocol.max_length}

    def prompt(row: Example) -> list[int]:
        cue = [] if model.config.is_encoder_decoder else tokenizer.encode("; explanation:", add_special_tokens=False)
        return tokenizer.encode(_described(row), **cut) + cue

    def lesson(row: Example) -> tuple[list[int], list[int]]:
        """The input's tokens, and the labels."""
        asked = prompt(row)
        if model.config.is_encoder_decoder:
            return asked, tokenizer.encode(row.gold[0], **cut)
        said = [*tokenizer.encode(f" {row.gold[0]}", add_special_tokens=False, **cut), tokenizer.eos_token_id]
        return asked + said, [_IGNORED] * len(asked) + said

    def loss(batch: Sequence[Example]) -> Any:
        inputs, labels = zip(*map(lesson, batch), strict=True)
        wanted = pad_sequence(list(map(torch.tensor, labels)), batch_first=True, padding_value=_IGNORED)
        return model(**_padded(inputs, tokenizer, "right", trial), labels=wanted.to(trial.device)).loss

    train(trial, model, loss, lambda: -sum(float(loss(part)) * len(part) for part in batches(trial.validation, trial)))
    return _write(trial, model, tokenizer, prompt)


def zero_shot(trial: Trial) -> list[Answer]:
    model, tokenizer = _open(trial, dtype="auto")
    if not tokenizer.chat_template:
        raise InputError(f"{trial.model} has no chat template. Give --model zero-shot an instruction-tuned model.")

    def prompt(row: Example) -> list[int]:
        chat = [{"role": "user", "content": f"{_REQUEST}\n{_described(row)}"}]
        return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)

    return _write(trial, model, tokenizer, prompt)


def _open(trial: Trial, *, dtype: Any = torch.float32, **options: Any) -> tuple[Any, Any]:
    kind = AutoModelForSeq2SeqLM if load(AutoConfig, trial.model).is_encoder_decoder else AutoModelForCausalLM
    tokenizer = load(AutoTokenizer, trial.model, **options)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return load_model(kind, trial.model, trial.device, dtype=dtype), tokenizer


def _padded(inputs: Sequence[list[int]], tokenizer: Any, side: str, trial: Trial) -> Any:
    return tokenizer.pad({"input_ids": list(inputs)}, padding_side=side, return_tensors="pt").to(trial.device)


def _write(trial: Trial, model: Any, tokenizer: Any, prompt: Any) -> list[Answer]:
    """Greedy decoding."""
    continues = not model.config.is_encoder_decoder
    greedy = {"do_sample": False, "num_beams": 1, "min_length": 0, "pad_token_id": tokenizer.pad_token_id}
    greedy |= {"no_repeat_ngram_size": 0, "repetition_penalty": 1.0}  # whatever the model's own settings say
    longest = min(_LONGEST_ANSWER, trial.protocol.max_length)
    texts = []
    with progress(f"{trial.title}, writing", len(trial.test)) as advance:
        for batch in batches(trial.test, trial):
            inputs = _padded(list(map(prompt, batch)), tokenizer, "left" if continues else "right", trial)
            tokens = model.generate(**inputs, max_new_tokens=longest, **greedy)
            new = tokens[:, inputs["input_ids"].shape[1] :] if continues else tokens
            texts += tokenizer.batch_decode(new, skip_special_tokens=True)
            advance(len(batch))
    return [[" ".join(text.split())] for text in texts]
