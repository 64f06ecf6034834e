"""The one trainer of the benchmarks, and the loading of pretrained models."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

import torch
import transformers

from xblocks_local.errors import InputError
from xblocks_local.models.network import quiet_transformers
from xblocks_local.narrate.bench.tasks import Example, Trial
from xblocks_local.terminal import progress

_WEIGHT_DECAY = 0.01
_WARM_UP_SHARE = 0.1


def load(kind: Any, folder: Path, **options: Any) -> Any:
    """A model, tokenizer, processor or config of that `transformers` class, from disk only."""
    quiet_transformers()
    try:
        return kind.from_pretrained(folder, local_files_only=True, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        problem = str(error).strip().splitlines()[0]
        raise InputError(f"{folder} does not load as {kind.__name__} ({problem}). Give --model another.") from None


def load_model(kind: Any, folder: Path, device: str, **options: Any) -> Any:
    return load(kind, folder, use_safetensors=True, **{"dtype": torch.float32} | options).to(device).eval()


def batches(rows: Sequence[Example], trial: Trial) -> Iterator[Sequence[Example]]:
    size = trial.protocol.batch_size
    return (rows[start : start + size] for start in range(0, len(rows), size))


def train(
    trial: Trial, model: Any, loss: Callable[[Sequence[Example]], Any], judge: Callable[[], float], groups: Any = None
) -> None:
    """AdamW with linear warm-up and decay. The model ends with the last weights that `judge` rated highest.

    `groups` are the optimiser's, where parts of the model learn at rates of their own.
    """
    protocol = trial.protocol
    steps = protocol.epochs * len(list(batches(trial.train, trial)))
    weights = groups or model.parameters()
    optimiser = torch.optim.AdamW(weights, protocol.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, int(_WARM_UP_SHARE * steps), steps)
    random = Random(trial.seed)
    best, kept = 0.0, None
    with progress(trial.title, steps) as advance:
        for _ in range(protocol.epochs):
            model.train()
            for batch in batches(random.sample(trial.train, len(trial.train)), trial):
                loss(batch).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                advance(1)
            model.eval()
            with torch.no_grad():
                rating = judge()
            if kept is None or rating >= best:
                best, kept = rating, {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}
    model.load_state_dict(kept)
