"""Draws maple-like leaves whose landmarks are known exactly, as data to try training on.

Usage: python draw_leaves.py FOLDER

The new folder gets twelve pictures in train/ and eight in new/, with their landmarks in train.tps
and new.tps. A position in this script is a complex number, x + iy, so that to multiply is to turn.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

import lineament

SIDE = 480  # px
MILLIMETRES_A_PIXEL = 0.3
FINE = 3  # Shapes are drawn this many times too large and then reduced, to smooth their edges.
VEIN_ANGLES = np.radians([-98, -46, 0, 46, 98])
VEIN_LENGTHS = np.array([0.64, 0.9, 1.0, 0.9, 0.64])
SEASONS = np.array([(48, 98, 38), (92, 134, 44), (176, 160, 48), (200, 112, 36), (156, 48, 34)])


def curve(start, end, bend, count=40):
    """An arc, which bulges to one side by `bend` times its length."""
    along = np.linspace(0, 1, count)
    return start + (end - start) * (along + 4j * bend * along * (1 - along))


def margin(rng, notch, tip, side):
    """The toothed edge of a lobe, from a notch to its tip. The teeth fade out at both ends."""
    along = np.linspace(0, 1, 160)
    bulge = rng.uniform(0.16, 0.22) * np.sin(np.pi * along) * (1 - along) ** 0.7
    sawtooth = (along * rng.uniform(6, 8)) % 1
    teeth = 0.045 * sawtooth * np.sin(np.pi * along) ** 0.7
    return notch + (tip - notch) * (along + 1j * side * (bulge + teeth))


def leaf_shape(rng):
    """The outline, the veins with their widths, and the landmarks. The leaf's base is at 0."""
    angles = VEIN_ANGLES * rng.normal(1, 0.05) + rng.normal(0, 0.04, 5)
    tips = -1j * VEIN_LENGTHS * rng.normal(1, 0.05, 5) * np.exp(1j * angles)
    depths = rng.uniform(0.54, 0.68) + rng.normal(0, 0.02, 4)
    notches = depths * (tips[:-1] + tips[1:]) / 2
    corners = [0, *notches, 0]

    outline = []
    veins = [(curve(0, rng.normal(0, 0.08) + 0.42j, rng.normal(0, 0.08)), 0.016)]
    forks = []
    for lobe, tip in enumerate(tips):
        outline.extend(margin(rng, corners[lobe], tip, -1))
        outline.extend(margin(rng, corners[lobe + 1], tip, 1)[::-1])
        midrib = curve(0, tip, rng.normal(0, 0.015))
        veins.append((midrib, 0.014))
        first = rng.integers(12, 16)
        forks.append(midrib[first])
        for step in range(first, 36, 5):
            for side in (-1, 1):
                branch = 0.42 * (tip - midrib[step]) * np.exp(1j * side * rng.normal(0.62, 0.05))
                width = 0.009 if step == first else 0.005
                veins.append((curve(midrib[step], midrib[step] + branch, side * 0.07), width))

    around = np.insert(tips, [1, 2, 3, 4], notches)
    return np.array(outline), veins, np.array([0, *around, *forks[1:4]])


def clouds(rng, cells):
    """Smooth noise from -1 to 1, with about `cells` blotches across the picture."""
    coarse = Image.fromarray(rng.uniform(-1, 1, (cells, cells)).astype(np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))[..., None]


def coverage(polygons=(), strokes=(), blur=0):
    """How much of each pixel the polygons and the tapering strokes cover, from 0 to 1."""
    canvas = Image.new("L", (SIDE * FINE, SIDE * FINE))
    pen = ImageDraw.Draw(canvas)

    def on_canvas(path):
        return [(z.real, z.imag) for z in (path + 0.5 + 0.5j) * FINE]

    for polygon in polygons:
        pen.polygon(on_canvas(polygon), fill=255)
    for path, width in strokes:
        heading = np.gradient(path)
        across = 1j * heading / abs(heading) * width * np.linspace(0.5, 0.15, len(path))
        pen.polygon(on_canvas(np.concatenate([path + across, (path - across)[::-1]])), fill=255)
    reduced = canvas.reduce(FINE).filter(ImageFilter.GaussianBlur(blur))
    return np.asarray(reduced)[..., None] / 255


def draw_leaf(rng):
    """A picture of a new leaf on paper, and its (13, 2) landmarks."""
    outline, veins, landmarks = leaf_shape(rng)
    turn = SIDE * rng.uniform(0.47, 0.56) * np.exp(1j * rng.normal(0, 0.25))
    base = (SIDE / 2 + rng.normal(0, 8, 2)) @ (1, 1j) + 0.31j * turn
    outline = base + turn * outline
    stalk, *veins = [(base + turn * path, abs(turn) * width) for path, width in veins]
    stalk = (stalk[0][::-1], 2 * stalk[1])

    season = rng.uniform(-0.5, 4) + 0.7 * clouds(rng, 4) + 0.25 * clouds(rng, 14)
    season -= 2.5 * coverage(strokes=veins, blur=7)  # A leaf stays green longest along its veins.
    colour = np.dstack([np.interp(season, range(5), channel) for channel in SEASONS.T])
    netting = np.exp(-np.square(clouds(rng, 70) / 0.12))
    colour *= 1 + 0.1 * clouds(rng, 6) + 0.05 * clouds(rng, 160) + 0.12 * netting
    folds = coverage(strokes=veins, blur=3)
    colour *= 1 + 0.9 * (np.roll(folds, (3, 3), (0, 1)) - folds)
    colour += 0.7 * coverage(strokes=veins) * ((206, 204, 122) - colour)

    picture = rng.uniform(205, 240) * np.array([1, 0.98, 0.93]) * (1 + 0.03 * clouds(rng, 3))
    picture *= 1 - 0.35 * np.roll(coverage([outline], [stalk], blur=5), (6, 4), (0, 1))
    picture += coverage(strokes=[stalk]) * ((128, 84, 48) - picture)
    picture += coverage([outline]) * (colour - picture)
    picture += rng.normal(0, 2, picture.shape)

    landmarks = base + turn * landmarks
    return picture.clip(0, 255).astype(np.uint8), np.column_stack([landmarks.real, landmarks.imag])


def main(folder):
    if folder.exists():
        sys.exit(f"{folder} exists already: name a new folder")
    scheme = lineament.read_scheme(Path(__file__).with_name("leaf.toml"))
    rng = np.random.default_rng(0)
    for part, count in (("train", 12), ("new", 8)):
        (folder / part).mkdir(parents=True)
        samples = []
        for number in range(1, count + 1):
            picture, points = draw_leaf(rng)
            path = folder / part / f"{number:02}.jpg"
            Image.fromarray(picture).save(path, quality=92)
            samples.append(lineament.Sample(path, points))
        dataset = lineament.Dataset(samples, scheme)
        lineament.write_dataset(dataset, folder / f"{part}.tps", scale=MILLIMETRES_A_PIXEL)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
