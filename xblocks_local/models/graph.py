"""A sentence encoder as an ONNX graph, which starts without PyTorch and runs faster than it on a CPU."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from xblocks_local.files import file_hash, home, private_folder, value_hash, write_json, written_whole
from xblocks_local.models import checksums
from xblocks_local.models.adapter import Adapter
from xblocks_local.models.network import load_network
from xblocks_local.models.store import remove, weights_hash
from xblocks_local.terminal import note

TOKENIZER = "tokenizer.json"
OUTPUTS = "sentence_embedding", "token_embeddings"
_GRAPH = "model.onnx"
_PLACES = "places.json"  # where each weight lies, since importing `onnx` to ask takes a second


def encoder_graph(source: Path) -> Path:
    """The folder of the encoder's graph and tokenizer, exported the first time that it is asked for."""
    key = value_hash([OUTPUTS, weights_hash(source), *map(file_hash, sorted(source.rglob("*.json")))])
    folder = home("graphs") / key[:24]
    if not folder.exists() or checksums.faults(folder):
        with FileLock(folder.with_suffix(".lock")):
            if checksums.faults(folder):
                remove(folder)
            if not folder.exists():
                note(f"Preparing {source.name} for this machine, this once.")
                with written_whole(folder) as draft:
                    _export(source, private_folder(draft))
                checksums.record(folder)
    return folder


def open_graph(folder: Path, adapter: Adapter) -> Any:
    """A session from `tokens` to the `OUTPUTS`, with the adapter merged in. Each call to it uses one thread."""
    import onnxruntime

    places = json.loads((folder / _PLACES).read_bytes())
    names, merged = [f"network.{module}.weight" for module in adapter], []
    for name, (down, up) in zip(names, adapter.values(), strict=True):
        weight, (file, offset) = up @ down, places[name]
        weight += np.fromfile(folder / file, "<f4", weight.size, offset=offset).reshape(weight.shape)
        merged.append(onnxruntime.OrtValue.ortvalue_from_numpy(weight))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if merged:
        options.add_external_initializers(names, merged)
    return onnxruntime.InferenceSession(folder / _GRAPH, options, providers=["CPUExecutionProvider"])


def _export(source: Path, folder: Path) -> None:
    import onnx
    import torch

    class Unpadded(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = load_network(source).cpu()

        def forward(self, tokens: Any) -> Any:
            features = self.network({"input_ids": tokens, "attention_mask": torch.ones_like(tokens)})
            return tuple(features[name] for name in OUTPUTS)

    model = Unpadded().eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (torch.ones(2, 5, dtype=torch.long),),
            folder / _GRAPH,
            input_names=["tokens"],
            output_names=OUTPUTS,
            dynamic_shapes=({0: "texts", 1: "length"},),
            external_data=True,
            optimize=False,  # keeps the weights' names, by which adapters find them
            verbose=False,
        )
    weights = onnx.load(folder / _GRAPH, load_external_data=False).graph.initializer
    places = {weight.name: onnx.external_data_helper.ExternalDataInfo(weight) for weight in weights}
    write_json(folder / _PLACES, {name: [place.location, place.offset] for name, place in places.items()})
    tokenizer = model.network.tokenizer.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(model.network.max_seq_length)
    tokenizer.save(str(folder / TOKENIZER))
