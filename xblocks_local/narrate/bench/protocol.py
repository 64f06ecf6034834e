"""The benchmarks' protocol (NARRATE, 6). The defaults are the paper's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from xblocks_local.errors import InputError, some
from xblocks_local.models.baselines import BASELINE_MODELS
from xblocks_local.models.store import require_source

METHOD = 2
"""Raise it with any change that alters answers, scores or a video's vector, so that none stored is used again."""

SAMPLES = 8
"""How many frames, and values of each trace, stand for an event."""


@dataclass(frozen=True)
class Protocol:
    """`models` puts a folder or a pulled model in the place of one of `BASELINE_MODELS`."""

    seeds: tuple[int, ...] = (1, 2, 3, 4, 42)
    epochs: int = 5
    batch_size: int = 16
    learning_rate: float = 2e-5
    max_length: int = 128
    models: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.seeds or len(set(self.seeds)) < len(self.seeds) or not all(0 <= s < 2**32 for s in self.seeds):
            raise InputError(f"--seeds must be different whole numbers from 0 up, not {some(self.seeds) or 'none'}.")
        for name, value in self.training.items():
            if not 0 < value < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
        if unknown := set(self.models) - set(BASELINE_MODELS):
            raise InputError(f"--model cannot replace {some(unknown)}. Choose from: {some(BASELINE_MODELS, 20)}.")
        for role in self.models:
            self.source(role)

    @property
    def training(self) -> dict[str, float]:
        return {one.name: getattr(self, one.name) for one in fields(self) if one.name not in ("seeds", "models")}

    def model(self, role: str) -> str:
        return self.models.get(role, BASELINE_MODELS[role])

    def source(self, role: str) -> Path:
        """The folder that holds a role's weights. Some repositories keep them one level down."""
        name = self.model(role)
        try:
            folder = require_source(str(Path(name).resolve()) if role in self.models and Path(name).is_dir() else name)
        except InputError:
            pull = f"--model {name}" if role in self.models else "--narrate"
            raise InputError(
                f"The model {name} is not installed. Run `xblocks models pull {pull}`, or give --model {role}=FOLDER."
            ) from None
        weights = [*folder.glob("*.safetensors"), *sorted(folder.glob("*/*.safetensors"))]
        if not weights:
            raise InputError(f"{folder} holds no .safetensors file. Give --model {role} a model saved in that format.")
        return weights[0].parent
