"""A sentence encoder in PyTorch, for training, for CUDA, and for export."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xblocks_local.errors import InputError
from xblocks_local.models.adapter import Adapter


def quiet_transformers() -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def load_network(source: Path, adapter: Adapter | None = None) -> Any:
    """On CUDA when it is there, with the adapter merged in."""
    for pickled in source.rglob("pytorch_model.bin"):  # later modules fall back on it, whatever is asked
        if not any(pickled.parent.glob("*.safetensors")):
            raise InputError(f"{pickled} is a pickle, which is never loaded. Use a model saved as safetensors.")
    quiet_transformers()
    import torch
    from sentence_transformers import SentenceTransformer

    network = SentenceTransformer(
        str(source),
        device="cuda" if torch.cuda.is_available() else "cpu",
        local_files_only=True,
        trust_remote_code=False,
        model_kwargs={"use_safetensors": True, "dtype": torch.float32},
    )
    network.default_prompt_name = None  # training and the exported graph read the text alone
    for module, (down, up) in (adapter or {}).items():
        weight = network.get_submodule(module).weight.data
        weight += weight.new_tensor(up) @ weight.new_tensor(down)
    return network.eval()


def token_vectors(network: Any, tokens: Sequence[list[int]]) -> Any:
    """A vector for each token of each list, one after another."""
    batch = network.tokenizer.pad({"input_ids": list(tokens)}, return_tensors="pt").to(network.device)
    return network(dict(batch))["token_embeddings"][batch["attention_mask"].bool()]
