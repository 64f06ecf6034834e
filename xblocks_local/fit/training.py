"""The training loop that the encoder and the tiers share: LoRA, a schedule, progress and checkpoints."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save_file

from xblocks_local.files import written_whole
from xblocks_local.models.adapter import Adapter
from xblocks_local.terminal import progress

Batch = TypeVar("Batch")

_CHECKPOINT_SECONDS = 60
_WARM_UP_SHARE = 0.05
_UP_RATE = 4  # LoRA's zero-initialised half learns best faster than the other (Hayou et al., 2024)


def add_lora(model: Any, within: Sequence[Any], rank: int, start: Adapter | None = None) -> None:
    """Freeze the model, and put a trainable low-rank update on every linear map `within` these modules."""
    inside = {module for part in within for module in part.modules() if isinstance(module, torch.nn.Linear)}
    names = [name for name, module in model.named_modules() if module in inside]
    torch.manual_seed(0)
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=list(start or names)), model)
    for name, (down, up) in (start or {}).items():
        module = model.get_submodule(name)
        module.lora_A["default"].weight.data.copy_(torch.from_numpy(down))
        module.lora_B["default"].weight.data.copy_(torch.from_numpy(up / module.scaling["default"]))


def add_encoder_lora(model: Any, rank: int, start: Adapter | None = None) -> None:
    """On a sentence encoder's layers, and not its pooling."""
    network = model[0].auto_model
    add_lora(model, [getattr(network, "encoder", network)], rank, start)


def extract_adapter(model: Any) -> Adapter:
    def values(layer: Any) -> Any:
        return layer["default"].weight.detach().float().cpu().numpy()

    return {
        name: (values(module.lora_A), values(module.lora_B) * module.scaling["default"])
        for name, module in model.named_modules()
        if isinstance(module, LoraLayer)
    }


def train(
    model: Any, batches: Sequence[Batch], loss: Callable[[Batch], Any], *, rate: float, title: str, checkpoint: Path
) -> None:
    """Take one step for each batch, carrying on from the checkpoint if there is one."""
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    groups = [
        {"params": [w for name, w in weights.items() if ("lora_B" in name) == up], "peak": rate * factor}
        for up, factor in ((False, 1), (True, _UP_RATE))
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.0, fused=True)
    first = _restore(checkpoint, weights, optimiser) if checkpoint.exists() else 0
    saved = time.monotonic()
    warm_up = max(1.0, _WARM_UP_SHARE * len(batches))
    with progress(title, len(batches) - first) as advance:
        for step in range(first, len(batches)):
            torch.manual_seed(step)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min((step + 1) / warm_up, 1 - step / len(batches))
            loss(batches[step]).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            advance(1)
            if time.monotonic() - saved > _CHECKPOINT_SECONDS or step + 1 == len(batches):
                _save(checkpoint, weights, optimiser, step + 1)
                saved = time.monotonic()


def _save(path: Path, weights: dict[str, Any], optimiser: Any, steps: int) -> None:
    tensors = {"steps": torch.tensor(steps)}
    for name, weight in weights.items():
        tensors[name] = weight.detach()
        tensors |= {f"{name}/{key}": value for key, value in optimiser.state[weight].items()}
    with written_whole(path) as draft:
        save_file(tensors, draft)


def _restore(path: Path, weights: dict[str, Any], optimiser: Any) -> int:
    tensors = load_file(path)
    for name, weight in weights.items():
        weight.data.copy_(tensors[name])
        for key in ("step", "exp_avg", "exp_avg_sq"):
            if f"{name}/{key}" in tensors:
                optimiser.state[weight][key] = tensors[f"{name}/{key}"].to(weight.device, copy=True)
    return int(tensors["steps"])
