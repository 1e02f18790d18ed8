"""Open pictures with no faces in them."""

from pathlib import Path

import imagecodecs
import numpy as np
from data import pick
from open_sets import cut_frames, made_once, require_open
from scipy.spatial.transform import Rotation

from lineament.core.warping import remap
from lineament.images.read import images_in
from lineament.images.write import write_image

_PARTS = ["tune", *["train"] * 5]
_WITH_FACES = Path(__file__).with_name("open_with_faces.txt")
_EMPTY_CLIPS = ("bolt-multi-size", "bottle", "car", "fruit-and-vegetable")
_VIEWS = 8  # Of each panorama.
_VIEW_SIZE = (480, 360)


def backdrops(data: Path, work: Path, part: str) -> list[Path]:
    """Photos of things, places and animals, views of the panoramas, and frames with no one."""
    with_faces = set(_WITH_FACES.read_text("utf-8").splitlines())
    photos = [*_pictures(data, "things"), *_pictures(data, "flowers")]
    paths = [path for path in photos if path.stem not in with_faces and pick(_PARTS, path) == part]
    views = made_once(work / "backdrops", lambda folder: _make_views(data, folder))
    # A view's name is its source's, a hyphen and a number. All from one source share a part.
    paths += [
        path for path in images_in(views) if pick(_PARTS, Path(path.stem.rsplit("-", 1)[0])) == part
    ]
    require_open(paths, data, work)
    return paths


def hands(data: Path, part: str) -> list[Path]:
    """Each is one hand, before a pale wall."""
    paths = [path for path in _pictures(data, "hands") if pick(_PARTS, path) == part]
    require_open(paths, data)
    return paths


def _pictures(data: Path, name: str) -> list[Path]:
    folder = data / "open" / name
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is missing: recipes/open_lay_out.py makes it")
    return images_in(folder, recursive=True)


def _make_views(data: Path, folder: Path) -> None:
    clips = [data / "open/video/preview" / f"{name}-detection.gif" for name in _EMPTY_CLIPS]
    panoramas = sorted((data / "open" / "panoramas").glob("*.hdr"))
    require_open([*clips, *panoramas], data)
    cut_frames(clips, folder, step=12)
    rng = np.random.default_rng(0)
    for path in panoramas:
        light = imagecodecs.rgbe_decode(path.read_bytes()).mean(axis=2)
        for number in range(_VIEWS):
            write_image(folder / f"{path.stem}-{number}.jpg", _view(light, rng))


def _view(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What a camera sees of an equirectangular panorama."""
    width, height = _VIEW_SIZE
    y, x = np.mgrid[:height, :width]
    focal_length = rng.uniform(0.4, 0.8) * width
    rays = np.dstack([x - width / 2, y - height / 2, np.full(x.shape, focal_length)])
    turn = Rotation.from_euler("xy", [rng.normal(0, 12), rng.uniform(0, 360)], degrees=True)
    x, y, z = np.moveaxis(rays @ turn.as_matrix().T, 2, 0)
    angles = np.dstack([np.arctan2(x, z) + np.pi, np.arctan2(y, np.hypot(x, z)) + np.pi / 2])
    seen = remap(light, angles * len(light) / np.pi, border="wrap")
    exposed = seen / (seen + np.median(seen) * rng.uniform(2, 6) + 1e-6)
    return np.uint8(255 * exposed ** (1 / 1.8))
