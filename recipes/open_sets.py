"""The openly licensed photos, who is in each, and which are for training, tuning and testing.

`data` is the folder of data sets, of which only open/ is read. `work` holds what is made from it.
"""

import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
from data import pick
from PIL import Image

import lineament
from lineament.images.read import images_in, read_image
from lineament.images.write import write_image

_WITH_TEST = [*["test"] * 3, *["tune"] * 2, *["train"] * 15]
WITHOUT_TEST = ["tune", *["train"] * 11]
_POINTING_PARTS = {"10": "tune", "11": "test", "12": "test"}
_CLIPS_OF_FACES = ("asl_gestures/*.mkv", "preview/head-pose-*.gif", "preview/*-and-pause.gif")
_SAME_PICTURE = 0.985  # The correlation of two thumbnails.


class Source(NamedTuple):
    """`folder` of open/ holds what matches `pattern`, under `inside` of a GitHub repository."""

    folder: str
    credit: str
    terms: str
    doubt: str = ""
    repository: str = ""
    commit: str = ""
    inside: str = ""
    pattern: str = ""


SOURCES = [
    Source("ict", "ICT-FaceKit, USC Institute for Creative Technologies", "MIT"),
    Source(
        "london",
        "Face Research Lab London Set, DeBruine and Jones 2017",
        "CC BY 4.0",
        "its subjects consented to use in research",
    ),
    Source("canada", "webmorphR.stim, DeBruine", "CC BY"),
    Source("pointing", "Pointing'04, Gourier, Hall and Crowley 2004", "any purpose, if cited"),
    Source("fairface", "FairFace, Kärkkäinen and Joo 2021", "CC BY 4.0"),
    Source("congress", "Portraits by the US Government Publishing Office", "public domain"),
    Source("generated", "SFHQ-T2I, Beniaguev", "MIT", "the faces are generated"),
    Source("panoramas", "Poly Haven", "CC0"),
    Source("video", "Intel's sample videos", "CC BY 4.0"),
    Source(
        "things",
        "Flickr photos of the NIPS 2017 adversarial competition, by the authors in images.csv",
        "CC BY 2.0",
        repository="ZhengyuZhao/PerC-Adversarial",
        commit="785d041a1a",
        inside="dataset",
        pattern=r"images/.*\.png|images\.csv",
    ),
    Source(
        "flowers",
        "TensorFlow's flower photos, by the authors in LICENSE.txt",
        "CC BY 2.0",
        repository="nairshanker/Final_RICEproject_ImageRecognition_flowers",
        commit="fdef40c52e",
        inside="flower_photos",
        pattern=r".*/\d+_\w{9}[01]\.jpg|LICENSE\.txt",
    ),
    Source(
        "hands",
        "Sign Language Digits Dataset, Mavi and Dikle",
        "Apache-2.0",
        repository="ardamavi/Sign-Language-Digits-Dataset",
        commit="4b09433ef9",
        pattern=r"Dataset/\d/IMG_\d+[05]\.JPG|LICENSE",
    ),
]


class Photo(NamedTuple):
    path: Path
    source: str
    subject: str
    part: str


def credits() -> str:
    """The sources, for a model's card."""
    sets = "; ".join(
        f"{source.credit} ({', '.join(filter(None, [source.terms, source.doubt]))})"
        for source in SOURCES
    )
    return f"{sets}. Model-labelled by MediaPipe 0.10.21 (Google, Apache-2.0)"


def require_open(paths: Iterable[Path], data: Path, work: Path | None = None) -> None:
    """Refuse any path that, with its links resolved, is in neither open/ nor the work folder."""
    allowed = [(data / "open").resolve()]
    if work is not None:
        others = [path.resolve() for path in data.iterdir() if path.name != "open"]
        folder = work.resolve()
        if any(other.is_relative_to(folder) or folder.is_relative_to(other) for other in others):
            raise ValueError(f"the work folder {work} must lie apart from the data sets in {data}")
        allowed.append(folder)
    for path in paths:
        if not isinstance(path, Path):
            raise ValueError("an image that is not a file cannot be shown to be open")
        if not any(map(path.resolve().is_relative_to, allowed)):
            raise ValueError(f"{path} is outside {data / 'open'}, so open weights may not use it")


def photos(
    data: Path, work: Path, part: str | None = None, sources: Iterable[str] | None = None
) -> list[Photo]:
    """The photos of faces in one part, or in all; from the named sets, or from all."""
    found = [photo for name in sources or _READERS for photo in _READERS[name](data, work)]
    require_open((photo.path for photo in found), data, work)
    return [photo for photo in found if part in (None, photo.part)]


def part_of(source: str, person: str) -> str:
    """By the person's name alone, so that all their photos share a part in any subset."""
    if source == "pointing":
        return _POINTING_PARTS.get(person, "train")
    if source == "video":  # The same few people are in many clips.
        return "train"
    return pick(_WITH_TEST if source in ("london", "fairface") else WITHOUT_TEST, Path(person))


def tilt_and_pan(path: Path) -> tuple[int, int]:
    """A Pointing'04 photo's nominal angles, in degrees."""
    angles = path.stem[len("person01100") :].replace("-", " -").replace("+", " ")
    tilt, pan = map(int, angles.split())
    return tilt, pan


def made_once(folder: Path, make: Callable[[Path], None]) -> Path:
    """`folder`, which `make` fills if it is not there. It appears whole or not at all."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(mkdtemp(prefix=f".{folder.name}", dir=folder.parent))
        try:
            make(partial)
            if not folder.exists():
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def cut_frames(clips: list[Path], folder: Path, step: int) -> None:
    for clip in clips:
        for frame in itertools.islice(lineament.Video(clip), 0, None, step):
            write_image(folder / f"{clip.name}-{frame.number:04}.jpg", frame.pixels)


def _photo(source: str, path: Path, person: str) -> Photo:
    return Photo(path, source, f"{source} {person}", part_of(source, person))


def _named(source: str, person: slice) -> Callable[[Path, Path], list[Photo]]:
    """The reader of a set in which that slice of a file's name tells the person."""

    def read(data: Path, _work: Path) -> list[Photo]:
        paths = sorted((data / "open" / source).rglob("*.jpg"))
        return [_photo(source, path, path.stem[person]) for path in paths]

    return read


def _generated(data: Path, work: Path) -> list[Photo]:
    def cut(folder: Path) -> None:
        sheets = images_in(data / "open" / "generated")
        require_open(sheets, data)
        seen = np.zeros((0, 32 * 32))
        for tile in itertools.chain.from_iterable(map(_tiles, sheets)):
            # The sheets are search results, so many a face is on several.
            small = Image.fromarray(tile).convert("L").resize((32, 32), Image.Resampling.BOX)
            thumbnail = np.ravel(small) - np.mean(small)
            thumbnail /= np.linalg.norm(thumbnail)
            if not (seen @ thumbnail > _SAME_PICTURE).any():
                write_image(folder / f"{len(seen):04}.jpg", tile)
                seen = np.vstack([seen, thumbnail])

    paths = images_in(made_once(work / "generated", cut))
    return [_photo("generated", path, path.stem) for path in paths]


def _tiles(sheet: Path) -> Iterator[np.ndarray]:
    """The pictures on a black contact sheet."""
    pixels = read_image(sheet)
    lit = pixels[..., 1] > 8
    spans = []
    for share in (lit.mean(axis=1), lit.mean(axis=0)):
        runs = np.flatnonzero(np.diff(np.r_[0, share > 0.25, 0])).reshape(-1, 2)
        spans.append([slice(start + 2, end - 2) for start, end in runs if end - start > 300])
    return (pixels[rows, columns] for rows, columns in itertools.product(*spans))


def _video(data: Path, work: Path) -> list[Photo]:
    def cut(folder: Path) -> None:
        videos = data / "open" / "video"
        clips = [clip for pattern in _CLIPS_OF_FACES for clip in sorted(videos.glob(pattern))]
        require_open(clips, data)
        cut_frames(clips, folder, step=7)

    paths = images_in(made_once(work / "video", cut))
    return [_photo("video", path, "cast") for path in paths]


_READERS = {
    "london": _named("london", slice(3)),
    "canada": _named("canada", slice(None)),
    "pointing": _named("pointing", slice(6, 8)),
    "fairface": _named("fairface", slice(None)),
    "congress": _named("congress", slice(None)),
    "generated": _generated,
    "video": _video,
}
