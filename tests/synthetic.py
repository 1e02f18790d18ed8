"""Made-up objects whose points are known exactly."""

import cv2
import numpy as np

from lineament import Dataset, Sample, Scheme
from lineament.core.geometry import similarity, transform
from lineament.features.cells import _WINDOW_LENGTH, LEVELS, CellFeatures
from lineament.fitting.parts.expert import PartExpert
from lineament.fitting.parts.framing import PartFraming
from lineament.fitting.parts.network import PartNetwork
from lineament.fitting.stage import Stage
from lineament.shape.constellation import Constellation

LEAF = Scheme(
    "leaf",
    ("tip", "upper_a", "lower_a", "stalk", "lower_b", "upper_b", "spot"),
    groups={"edge": (0, 1, 2, 3, 4, 5)},
    mirror_pairs=((1, 5), (2, 4)),
    outline=((0, 1, 2, 3, 4, 5, 0),),
)
_OUTLINE = np.array([(0, -50), (22, -28), (38, 15), (0, 42), (-38, 15), (-22, -28), (0, 8)], float)


def leaves(count, seed):
    rng, samples = np.random.default_rng(seed), []
    for _ in range(count):
        placing = similarity(rng.uniform(0.9, 1.1), rng.normal(0, 5), *rng.normal(90, 3, 2))
        points = transform(placing, _OUTLINE + rng.normal(0, 2.5, _OUTLINE.shape))
        image = cv2.resize(rng.integers(20, 80, (12, 12), dtype=np.uint8), (180, 180))
        fixed = np.rint(points * 16).astype(np.int32)
        cv2.fillPoly(image, [fixed[:6]], int(rng.integers(150, 230)), cv2.LINE_AA, 4)
        cv2.circle(image, fixed[6].tolist(), 6 * 16, 40, -1, cv2.LINE_AA, 4)
        samples.append(Sample(cv2.GaussianBlur(image, (0, 0), 0.8), points))
    return Dataset(samples, LEAF, "leaves")


def write_pts(path, points):
    rows = "".join(f"{x + 1} {y + 1}\n" for x, y in np.asarray(points).tolist())
    path.write_text(f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n")


def write_folder(folder, dataset):
    folder.mkdir(exist_ok=True)
    for number, sample in enumerate(dataset):
        cv2.imwrite(str(folder / f"{number:02}.png"), sample.image)
        write_pts(folder / f"{number:02}.pts", sample.points)
    return folder


def distance(points, others):
    return np.linalg.norm(points - others, axis=-1).mean()


ARM = Scheme("arm", ("base", "post", "hand", "finger", "flag"))


def arms(count, seed):
    """A fixed post, a hand that may be anywhere beside it, and a flag that is mostly absent."""
    rng, samples = np.random.default_rng(seed), []
    for number in range(count):
        base = rng.normal((48, 80), 2)
        hand = rng.uniform((14, 14), (80, 45))
        flag = rng.normal((82, 76), 2) if number % 3 == 0 else (np.nan, np.nan)
        points = np.array([base, base - (0, 20), hand, hand + (8, 2), flag])
        image = cv2.resize(rng.integers(20, 70, (8, 8), dtype=np.uint8), (96, 96))
        fixed = np.rint(np.nan_to_num(points) * 16).astype(int).tolist()
        cv2.line(image, fixed[0], fixed[1], 140, 4, cv2.LINE_AA, 4)
        cv2.circle(image, fixed[2], 5 * 16, 240, -1, cv2.LINE_AA, 4)
        cv2.line(image, fixed[2], fixed[3], 240, 2, cv2.LINE_AA, 4)
        if number % 3 == 0:
            cv2.circle(image, fixed[4], 5 * 16, 200, 1, cv2.LINE_AA, 4)
        samples.append(Sample(image, points))
    return Dataset(samples, ARM, "arms")


def part_stages(shape):
    """A search of the whole image and a closer look. Their weights are random, to save training."""
    rng = np.random.default_rng(0)
    count = len(shape)
    projections = tuple(rng.normal(0, 0.2, (LEVELS, _WINDOW_LENGTH + 1, 3)))
    outputs = rng.normal(0, (0.4, 0.1, 0.1), (count, 9, 3))
    network = PartNetwork(
        CellFeatures(projections), rng.normal(0, 0.4, (3 * LEVELS + 1, 8)), outputs
    )
    centred = (shape - shape.mean(axis=0)) * 0.7
    modes = rng.normal(0, 6, (2 * count, 3))
    constellation = Constellation(centred, modes @ modes.T + 4 * np.eye(2 * count))
    searcher = PartExpert(network, 6.0, np.ones(count), searches=True, leash=30.0)
    refiner = PartExpert(network, 4.0, rng.random(count), in_view=rng.normal(0, 1, (count, 2)))
    return (
        Stage(PartFraming(centred, 1, whole=120.0), searcher, (constellation,), rounds=3),
        Stage(PartFraming(centred, 20), refiner, rounds=2),
    )
