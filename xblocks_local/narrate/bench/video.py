"""An event's video as one vector: the mean of a frozen image encoder over eight frames of the front camera."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import av
import torch
from transformers import AutoImageProcessor, AutoModel

from xblocks_local.corpus.narrate import Event
from xblocks_local.errors import some
from xblocks_local.files import value_hash, write_json
from xblocks_local.models.store import weights_hash
from xblocks_local.narrate.bench.protocol import METHOD
from xblocks_local.narrate.bench.tasks import sample_places
from xblocks_local.narrate.bench.training import load, load_model
from xblocks_local.terminal import note, progress


def video_vectors(events: Sequence[Event], model: Path, device: str, folder: Path) -> dict[str, list[float]]:
    """By event id, for the clips that exist and decode. Vectors are kept in `folder` until their clip changes."""
    clips = {event.id: Path(event.video) for event in events if event.split and Path(event.video).is_file()}
    opened = cache(lambda: (load(AutoImageProcessor, model), load_model(AutoModel, model, device)))
    weights = weights_hash(model)
    vectors, broken = {}, []
    with progress("Videos", len(clips)) as advance:
        for name, clip in clips.items():
            status = clip.stat()
            key = value_hash([METHOD, weights, str(clip), status.st_size, status.st_mtime_ns])
            kept = folder / f"{key[:24]}.json"
            if not kept.is_file() and (images := frames(clip)):
                write_json(kept, _embedded(images, *opened()))
            if kept.is_file():
                vectors[name] = json.loads(kept.read_bytes())
            else:
                broken.append(clip.name)
            advance(1)
    if broken:
        note(f"These videos cannot be decoded, and count as missing: {some(broken)}.")
    return vectors


def frames(clip: Path) -> list[Any]:
    """Eight evenly spaced frames as images, or none if the file does not decode."""
    try:
        with av.open(clip) as container:
            count = sum(bool(packet.size) and not packet.is_discard for packet in container.demux(video=0))
        for _ in range(2):  # a cut recording can have fewer frames than packets
            places, found, count = sample_places(count), {}, 0
            with av.open(clip) as container:
                for count, frame in enumerate(container.decode(video=0), 1):
                    if count - 1 in places:
                        found[count - 1] = frame.to_image()
            if places[-1] < count:
                break
        return [found[at] for at in places]
    except (av.FFmpegError, LookupError):
        return []


@torch.no_grad()
def _embedded(images: list[Any], processor: Any, model: Any) -> list[float]:
    """CLIP's projected vector; another encoder's pooled one."""
    pixels = processor(images=images, return_tensors="pt")["pixel_values"].to(model.device)
    if hasattr(model, "get_image_features"):
        vectors = model.get_image_features(pixel_values=pixels).pooler_output
    else:
        # A classifier's checkpoint has no weights for a transformer's pooler, so its first token stands in.
        output = model(pixel_values=pixels)
        vectors = output.last_hidden_state[:, 0] if output.last_hidden_state.ndim == 3 else output.pooler_output
    return vectors.flatten(1).mean(dim=0).tolist()
