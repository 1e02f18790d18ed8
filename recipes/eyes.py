"""Train the network that reads the eyes, and measure the eyeball, from open photos alone.

The eyeball is measured with `open68`, which must be trained first.
"""

from dataclasses import replace

import numpy as np
import torch
from data import arguments, bundled
from eye_labels import manual_points, portraits
from eye_views import RECORD, EyeViews
from open_sets import credits
from scipy.optimize import nnls
from torch import nn
from torch.nn import functional

from lineament import Schedule, load
from lineament.core.progress import bars
from lineament.eyes.gaze import Eyeball, from_corners
from lineament.eyes.reader import CELLS, IRIS, NODES, OUTPUTS, POINTS, STRIDE, EyeReader
from lineament.features.contrast import CONTRAST, MIDDLE
from lineament.features.convolution import Packed, packed
from lineament.head.fit import fit_head
from lineament.training.linear_models import logistic
from lineament.training.neural.checkpoint import Checkpoint, digest_of
from lineament.training.neural.layers import Layers
from lineament.training.neural.loop import train_network

SCHEDULE = Schedule(views=480_000, reuse=6, batch=128, rate=5e-3, decay=0.05)
_ANY_GAZE = 100.0  # A `roaming` so wide that it pulls no gaze towards straight ahead.


class EyeNetwork(nn.Module):
    """What `EyeReader.read_patches` computes, in floating point."""

    def __init__(self):
        super().__init__()
        self.body = Layers([*NODES[:-1], NODES[-1]._replace(outputs=OUTPUTS)])
        self.register_buffer("cells", torch.tensor(CELLS, dtype=torch.float32))

    def predict(self, patches):
        with torch.autocast(patches.device.type, torch.bfloat16, cache_enabled=False):
            votes = self.body((patches.float() - MIDDLE) / CONTRAST)[-1]
        votes = votes.flatten(2).contiguous().float()
        weights, offsets, others = votes.split([POINTS, 2 * POINTS, 3], dim=1)
        weights = weights.softmax(dim=2)
        offsets = (offsets.unflatten(1, (2, POINTS)) * weights[:, None]).sum(dim=3).mT
        points = weights @ self.cells + STRIDE * offsets
        return points, *(others * weights[:, :1]).sum(dim=2).T

    def forward(self, points, radius, shut, patches):
        """The loss on a batch of records."""
        found, log_radius, log_error, logit = self.predict(patches)
        distances = ((found - points).square().sum(dim=2) + 0.01).sqrt()
        # The Laplace likelihood lets the network give up on a pupil that it cannot see.
        pupil = distances[:, 0] / log_error.exp() + log_error
        lids = (distances[:, 1:] + 1).log().mean()
        size = ((log_radius - (radius / IRIS).log()).abs() * (1 - shut)).mean()
        shutness = functional.binary_cross_entropy_with_logits(logit, shut)
        return pupil.mean() + 3 * lids + 4 * size + 2 * shutness

    def reader(self):
        """Uncalibrated."""
        weights, biases, _ = Packed.joined(packed(*layer) for layer in self.body.folded())
        return EyeReader(
            weights, biases, np.array([1.0, 0.0]), Eyeball(1.0, np.zeros(3), np.ones(3))
        )


def trained(found, checkpoint):
    torch.manual_seed(0)
    network = EyeNetwork()
    saved = Checkpoint(checkpoint, digest_of([SCHEDULE, [one.photo.path.name for one in found]]))
    train_network(network, EyeViews(found), SCHEDULE, seed=0, checkpoint=saved, progress=bars)
    return network.reader()


def with_true_chances(reader, found):
    """Calibrated on views of people that it has not learnt from."""
    views = np.empty(8000, RECORD)
    EyeViews(found).fill(views, None, seed=1)
    logits = reader.read_patches(views["patch"].astype(np.float32))[1][:, 2]
    return replace(reader, shut_logit=logistic(logits[:, None], views["shut"] > 0.5))


def fitted(reader, found, sources):
    """Each portrait's photo, with the head and the eyes that `open68` leads to, as in use."""
    model = load("open68")
    for portrait in found:
        if portrait.photo.source in sources:
            fit = model.fit(portrait.photo.path, start=portrait.points)
            head = fit_head(fit.points, covariance=fit.covariance)
            yield portrait.photo, head, reader.read(fit.eye_window)


def known_gazes(reader, found):
    """The head, the eyes and the gaze's unit vector, for the portraits where that is known.

    Sitters for Congress look into the lens, whichever way they face. London's look straight ahead,
    and were photographed from five sides.
    """
    for photo, head, eyes in fitted(reader, found, ("congress", "london")):
        is_turned = photo.source == "london" and "front" not in photo.path.parent.name
        yield head, eyes, -head.rotation[:, 2] if is_turned else np.array([0.0, 0.0, -1.0])


def measured_eyeball(reader, found):
    """The one that best explains where the pupils lie, by least squares.

    Heads are pitched too little here for heights to show its size or depth, so widths alone do.
    """
    heads, seen, directions = zip(*known_gazes(reader, found), strict=True)
    directions = np.array(directions)[:, :2]
    rotations = np.array([head.rotation[:2] for head in heads])
    turns = np.array([1 - head.rotation[2, 2] for head in heads])
    radii = np.array([eyes.iris_radii.mean() for eyes in seen])
    slope, frontal = np.polyfit(turns, radii / [head.scale for head in heads], 1)
    narrowing = float(-slope / frontal)
    radii /= 1 - narrowing * turns
    offsets = np.array([from_corners(eyes) for eyes in seen]) / radii[:, None]
    offsets = np.stack([offsets.real, offsets.imag], axis=-1)
    common = offsets.mean(axis=1)  # The two eyes' offsets towards the nose cancel.
    # Sitters who turn also tilt, which brings some of the centre's height into the widths.
    widths = np.column_stack([directions[:, 0], rotations[:, 0, 1:]])
    radius, _, depth = np.linalg.lstsq(widths, common[:, 0], rcond=None)[0]
    rest = common - radius * directions - depth * rotations[:, :, 2]
    into_lens = ~directions.any(axis=1)  # Only these gazes have a height that is surely known.
    down = rest[into_lens, 1].mean() / rotations[into_lens, 1, 1].mean()
    rest -= down * rotations[:, :, 1]
    inward = (offsets[:, 0, 0] - offsets[:, 1, 0]).mean() / 2 / rotations[:, 0, 0].mean()
    variances = nnls(np.square(rotations).reshape(-1, 3), np.square(rest).ravel())[0]
    centre = np.array([inward, down, depth])
    return Eyeball(float(radius), centre, np.sqrt(variances), narrowing, _ANY_GAZE)


def with_measured_roaming(eyeball, reader, found):
    """How far people glance aside in photos that were not posed for a study.

    Few look up or down in a photo, though many do in a video, so this serves for both directions.
    """
    glances = [
        eyeball.direction(eyes, head.rotation) @ head.rotation[:, 0]
        for _, head, eyes in fitted(reader, found, ("fairface", "generated"))
    ]
    return replace(eyeball, roaming=float(np.sqrt(np.nanmean(np.square(glances)))))


def figures(reader, found):
    """On people that it has not learnt from."""
    errors = []
    for portrait in found:
        if (manual := manual_points(portrait.photo)) is not None:
            misses = np.linalg.norm(reader.read(portrait.window).pupils - manual[:2], axis=1)
            errors.append(100 * misses.max() / np.linalg.norm(manual[1] - manual[0]))
    angles = [
        np.degrees(np.arccos(reader.eyeball.direction(eyes, head.rotation) @ truth))
        for head, eyes, truth in known_gazes(reader, found)
    ]
    return (
        f"on tuning people, from the labelled points: the worse pupil is {np.mean(errors):.1f}% of "
        f"the distance between them from the manual one ({len(errors)} photos), and the gaze is "
        f"{np.nanmean(angles):.1f} degrees from the known one ({len(angles)} photos)"
    )


def main():
    options = arguments(__doc__, bundled("eyes"))
    found = portraits(options.data, options.checkpoints)
    train, tune = ([one for one in found if one.photo.part == part] for part in ("train", "tune"))
    reader = with_true_chances(trained(train, options.checkpoints / "eyes.pt"), tune)
    eyeball = with_measured_roaming(measured_eyeball(reader, train), reader, train)
    reader = replace(reader, eyeball=eyeball)
    card = {
        "name": "eyes",
        "data": f"{len(train)} openly licensed photos, from among: {credits()}",
        "labels": "model-labelled by MediaPipe 0.10.21 (Apache-2.0), and by repainting",
        "terms": "anyone may use and ship it, with the credits under data",
        "recipe": "python recipes/eyes.py DATA",
        "settings": repr(SCHEDULE),
        "figures": figures(reader, tune),
    }
    print(card["figures"])
    replace(reader, card=card).save(options.output)


if __name__ == "__main__":
    main()
