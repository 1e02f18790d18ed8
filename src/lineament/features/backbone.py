"""A frozen, pretrained backbone: which one it is, where its weights are, and what it sees.

A model file holds only its name and checksum. The weights come from a folder, or else from the
Hugging Face hub, which is the only use that Lineament makes of the network.
"""

import hashlib
import json
import logging
import os
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lineament.core.arrays import Float32Array, UInt8Array, require, require_count
from lineament.core.errors import LineamentError, ModelError, missing_extra

if TYPE_CHECKING:
    from lineament.features.dinov2 import Dinov2

DEFAULT_BACKBONE = "facebook/dinov2-small"
FOLDER_VARIABLE = "LINEAMENT_BACKBONE"
_log = logging.getLogger("lineament")
_FILES = ("config.json", "model.safetensors")
_JOB = "The method pretrained"
# A model file may name any backbone, and opening one must not fetch what a stranger chooses.
_FETCHABLE = {
    DEFAULT_BACKBONE: 88,
    "facebook/dinov2-base": 346,
    "facebook/dinov2-large": 1218,
}  # MB
_loaded: dict[str, "Dinov2"] = {}  # By checksum.


@dataclass(frozen=True)
class Backbone:
    """A DINOv2 (Oquab et al. 2024) by its `name` on the hub, and the SHA-256 of its weights.

    Attributes:
        length: The numbers that it gives for each token: the outputs of up to three layers, the
            earliest first.
    """

    name: str
    checksum: str
    length: int

    def __post_init__(self) -> None:
        require(len(self.checksum) == 64, "a backbone's checksum must be a SHA-256")
        require_count("a backbone's length", self.length, 1, 1 << 16)

    @classmethod
    def named(cls, choice: str) -> "Backbone":
        """By a name on the hub, or a folder that holds its two files."""
        if Path(choice).is_dir():
            folder = Path(choice)
            choice = folder.resolve().name
        else:
            folder = _folder_of(choice)
        checksum = _checksum_in(folder)
        return cls(choice, checksum, _network_in(folder, checksum).length)

    def without_last_layer(self) -> "Backbone":
        """It is quicker, and says better just where a thing is, once it is known which it is."""
        network = self.network()
        return replace(self, length=network.length - network.width)

    def tokens(self, picture: UInt8Array) -> Float32Array:
        """(rows, columns, length), evenly spread over a grey or RGB picture."""
        return _tokens(self, picture.tobytes(), picture.shape)

    def network(self) -> "Dinov2":
        if self.checksum not in _loaded:
            folder = _folder_of(self.name)
            if (found := _checksum_in(folder)) != self.checksum:
                raise ModelError(
                    f"the backbone in {folder} is not the {self.name} that this model was trained "
                    f"with: its SHA-256 begins {found[:12]}, not {self.checksum[:12]}. "
                    f"Set {FOLDER_VARIABLE} to a folder with the right one, or train again"
                )
            _network_in(folder, found)
        network = _loaded[self.checksum]
        is_whole_layers = self.length <= network.length and self.length % network.width == 0
        require(is_whole_layers, "a backbone gives other tokens")
        return network


@lru_cache(2)
def _tokens(backbone: Backbone, pixels: bytes, shape: tuple[int, ...]) -> Float32Array:
    """While a point is dragged in the annotator, one whole image is searched again and again."""
    picture = np.frombuffer(pixels, np.uint8).reshape(shape)
    tokens = backbone.network().tokens(picture, backbone.length)
    tokens.flags.writeable = False
    return tokens


def is_installed() -> bool:
    """Whether the extra `pretrained` is."""
    return all(find_spec(name) for name in ("torch", "huggingface_hub"))


def _folder_of(name: str) -> Path:
    if folder := os.environ.get(FOLDER_VARIABLE):
        return Path(folder)
    if name not in _FETCHABLE:
        raise ModelError(
            f"the backbone {name!r} is no folder, and is not one that Lineament fetches "
            f"({', '.join(_FETCHABLE)}). Set {FOLDER_VARIABLE} to the folder that holds it"
        )
    return _fetched(name)


@cache
def _fetched(name: str) -> Path:
    """The hub's cache is looked in first, so that the network is used only once."""
    with missing_extra("pretrained", _JOB):
        import torch  # noqa: F401 (there is no use in fetching without it)
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(name, file) for file in _FILES]
    if not all(isinstance(path, str) for path in paths):
        _log.warning("Fetching %s (%d MB) from huggingface.co, once.", name, _FETCHABLE[name])
        try:
            paths = [hf_hub_download(name, file) for file in _FILES]
        except Exception as error:  # Its releases differ in which library's errors they raise.
            raise ModelError(
                f"cannot fetch the backbone {name} ({type(error).__name__}). Copy "
                f"{' and '.join(_FILES)} from https://huggingface.co/{name} into a folder, and "
                f"set {FOLDER_VARIABLE} to it"
            ) from None
    return Path(str(paths[-1])).parent


def _checksum_in(folder: Path) -> str:
    try:
        with (folder / _FILES[1]).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"cannot read the backbone {error.filename}: {error.strerror}") from None


def _network_in(folder: Path, checksum: str) -> "Dinov2":
    with missing_extra("pretrained", _JOB):
        from lineament.features.dinov2 import Dinov2

    if checksum not in _loaded:
        try:
            config = json.loads((folder / _FILES[0]).read_bytes())
            _loaded[checksum] = Dinov2(folder / _FILES[1], config)
        except (OSError, ValueError, LookupError, TypeError, LineamentError) as error:
            raise ModelError(f"{folder} does not hold a DINOv2 backbone: {error}") from None
    return _loaded[checksum]
