"""A fitted span tagger: the folder that `annotations fit` writes and nothing changes."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors.numpy import load_file

from xblocks_local.annotation.decoding import decode
from xblocks_local.annotation.spans import Span
from xblocks_local.annotation.windows import word_scores
from xblocks_local.context.encoder import Encoder
from xblocks_local.context.panel import source_hash
from xblocks_local.corpus.text import read_text
from xblocks_local.errors import InputError
from xblocks_local.files import StrPath, bundled, file_hash, value_hash
from xblocks_local.models.profiles import Profile

FORMAT = 1
METHOD = 2
"""Raised when a change to the code changes spans, so that no folder mixes old answers with new."""
BUNDLED_FOLDER = "taxonomy/fitted-spans"
MANIFEST = "tagger.json"
ADAPTER = "encoder.safetensors"
HEAD = "head.safetensors"


class Manifest(BaseModel):
    """`sha256` is that of the base weights, and `scores` are on the `held_out` examples."""

    format: int = FORMAT
    model: str
    sha256: str
    examples: int
    examples_sha256: str
    held_out: int
    scores: dict[str, float]
    files: dict[str, str]


class Tagger:
    """Checks its files and its base model at once, and loads them on first use."""

    def __init__(self, folder: StrPath | None, profile: Profile) -> None:
        self.folder = Path(folder or bundled(BUNDLED_FOLDER))
        self.manifest = read_manifest(self.folder)
        matching = (model for model in profile.encoders[::-1] if source_hash(model, profile) == self.manifest.sha256)
        if not (model := next(matching, None)):
            raise InputError(
                f"The span tagger {self.folder} was fitted on {self.manifest.model}, and no encoder of the profile "
                f"{profile.name!r} has those weights. Make that model the profile's quick_encoder, or fit a tagger "
                "with `xblocks annotations fit` and give it as --tagger."
            )
        self._encoder = Encoder(model, self.folder / ADAPTER)
        self.fingerprint = value_hash([METHOD, self.manifest.sha256, self.manifest.files])

    def mark(self, texts: Sequence[str]) -> list[list[Span]]:
        return find_spans(self._encoder, self.folder, texts)


def find_spans(encoder: Encoder, folder: Path, texts: Sequence[str]) -> list[list[Span]]:
    return list(map(decode, texts, word_scores(encoder, load_file(folder / HEAD), texts)))


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a span tagger. Name a folder that `xblocks annotations fit` wrote.")
    damaged = InputError(f"The span tagger {folder} is damaged. Copy it again, or fit it again.")
    try:
        manifest = Manifest.model_validate_json(read_text(folder / MANIFEST))
    except ValidationError:
        raise damaged from None
    if manifest.format > FORMAT:
        raise InputError(f"{folder} is in tagger format {manifest.format}, which is too new. Upgrade xblocks-local.")
    if manifest.files != weight_hashes(folder):
        raise damaged
    return manifest


def weight_hashes(folder: Path) -> dict[str, str]:
    return {name: file_hash(folder / name) for name in (ADAPTER, HEAD) if (folder / name).is_file()}
