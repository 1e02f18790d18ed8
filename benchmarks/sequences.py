"""Made-up videos of one labelled photo, in which every point's place is known.

The peers' interpreters import this too, so it needs only NumPy and OpenCV.
"""

from dataclasses import dataclass
from functools import cache, lru_cache, partial

import cv2
import numpy as np

RATE = 30
SIZE = (640, 480)


@dataclass
class Sequence:
    """Yields each RGB frame and its true points.

    Attributes:
        face: The face's size in the frame, in pixels.
        sway: The fraction of its size by which it wanders. It rotates and zooms in step.
        shake: The amplitude in pixels and the frequency of a sideways oscillation.
        speak: The same for the jaw and lower lip, up and down.
        noise: The sensor's, in grey levels.
        spoil: Add motion blur, and occluders that pass over the face.
        blink: The frame at which the eyes close and open, over six frames.
    """

    image: str
    points: list
    frames: int
    seed: int = 0
    face: float = 180.0
    sway: float = 0.0
    shake: tuple = (0.0, 0.0)
    speak: tuple = (0.0, 0.0)
    noise: float = 4.0
    spoil: bool = False
    blink: int = -100

    def __iter__(self):
        rng = np.random.default_rng(self.seed)
        photo = cv2.imread(self.image, cv2.IMREAD_GRAYSCALE)
        points = np.array(self.points)
        centre = points.mean(axis=0)
        size = np.ptp(points, axis=0).mean()
        # Each of x, y, zoom and roll is a mean of three sine waves.
        rates = rng.uniform(0.1, 0.9, (4, 3))
        phases = rng.uniform(0, 2 * np.pi, (4, 3))
        grain = rng.normal(0, self.noise, (2 * SIZE[1], 2 * SIZE[0])).round().astype(np.int16)
        # Most frames repeat an earlier one's deformation, and a still face's repeat its place too.
        deformed = cache(partial(_deformed, photo, points, size))

        @lru_cache(RATE)
        def warped(deformation, placement):
            source = deformed(*deformation)[0]
            matrix = np.reshape(placement, (2, 3))
            return cv2.warpAffine(source, matrix, SIZE, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)

        last = None
        for number in range(self.frames):
            seconds = number / RATE
            jaw = self.speak[0] * size / self.face * np.sin(2 * np.pi * self.speak[1] * seconds)
            deformation = round(jaw, 6), max(1 - abs(number - self.blink - 3) / 3, 0)
            x, y, zoom, roll = self.sway * np.sin(2 * np.pi * rates * seconds + phases).mean(axis=1)
            matrix = cv2.getRotationMatrix2D(centre, 50 * roll, self.face / size * np.exp(zoom / 2))
            matrix[:, 2] += np.divide(SIZE, 2) - centre + self.face * np.array([x, y / 2])
            matrix[0, 2] += self.shake[0] * np.sin(2 * np.pi * self.shake[1] * seconds)
            frame = warped(deformation, tuple(matrix.round(9).flat))
            truth = deformed(*deformation)[1] @ matrix[:, :2].T + matrix[:, 2]
            if self.spoil:
                frame = self._spoilt(frame, truth, truth if last is None else last, number)
            row, column = rng.integers(SIZE[1]), rng.integers(SIZE[0])
            frame = cv2.add(frame, grain[row:, column:][: SIZE[1], : SIZE[0]], dtype=cv2.CV_8U)
            last = truth
            yield cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB), truth

    def _spoilt(self, frame, truth, last, number):
        across, down = np.abs(truth - last).mean(axis=0) / 5 + 0.3
        frame = cv2.GaussianBlur(frame, (0, 0), across, sigmaY=down)
        lap, step = divmod(number, 4 * RATE)
        if step >= 3 * RATE:  # For one second in four.
            way = (3 * (step / RATE - 3.5), 0.3 * np.sin(2.4 * lap + self.seed))
            middle = truth.mean(axis=0) + self.face * np.array(way)
            shape = (middle.tolist(), (0.3 * self.face, 0.55 * self.face), 20.0 * lap)
            cv2.ellipse(frame, shape, 60 + 50 * (lap % 4), -1, cv2.LINE_AA)
        return frame


def _deformed(photo, points, size, jaw, shut):
    """Each change is a smooth field of downward moves, in iBUG's 68 points."""
    if not (jaw or shut):
        return photo, points

    def fall(x, y):
        lips = points[[62, 66]].mean(axis=0)
        moves = jaw * (0.5 + 0.5 * np.tanh((y - lips[1]) / (0.04 * size)))
        for eye in (points[36:42], points[42:48]) if shut else ():
            middle = eye[:, 0].mean()
            width = np.ptp(eye[:, 0])
            low = eye[4:, 1].mean()
            height = low - eye[1:3, 1].mean()
            lid = np.interp(low - y, (0, height, 3 * height), (0, 0.8 * height, 0))
            moves = moves + shut * lid * np.exp(-(((x - middle) / (0.6 * width)) ** 4))
        return moves

    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in photo.shape[::-1]))
    landed = y + fall(x, y)
    rows = [np.interp(y[:, 0], column, y[:, 0]) for column in landed.T]
    moved = cv2.remap(
        photo, x, np.float32(rows).T.copy(), cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
    )
    return moved, points + np.c_[np.zeros(len(points)), fall(*points.T)]


def script_of(sample, frames, **changes):
    """The arguments of a `Sequence` but its image, fit to be sent as JSON."""
    return {"points": sample.points.tolist(), "frames": frames, **changes}
