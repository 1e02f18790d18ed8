"""The MAP fit of the head to 2D points, by a fixed number of Gauss-Newton steps.

It is the Bayesian ASM's update in three dimensions. Each step linearises a scaled orthographic
camera, eliminates the pose and the identity from the normal equations, and finds the bounded
weights of expression by accelerated projected gradient descent (FISTA; Beck and Teboulle 2009).

The unknowns form one vector, in the order of the columns of `Landmarks.modes`: a small change of
pose, the identity, the expression, and last a constant 1. A step minimises a quadratic form of it.

The command's very first run waits for this kernel to compile. So it allocates nothing, and reads
flat arrays and records, which Numba compiles much faster than arrays of more dimensions.
"""

import math
from typing import Any

import numpy as np

from lineament.core import simd
from lineament.core.arrays import Array, Float32Array, Float64Array, Int64Array
from lineament.core.jit import inner, quick_kernel
from lineament.core.simd import LANES, add, load, multiply, multiply_add, splat, store, total
from lineament.head.landmarks import POSE
from lineament.head.model import YAWS

STEPS = 3
DESCENTS = 25  # On the weights of expression, in each step.
DAMPING = 1e-6  # Keeps the pose's equations solvable when the points lie on a line.
_LARGEST_STEP = 0.5  # Of an angle, or of the scale's logarithm.
_PITCHES = (-0.6, 0.0, 0.6)  # Radians: where the search for a start looks.
_STATIONS = len(YAWS)
_STATION = math.radians(YAWS.step)
_FEWEST = 5  # points
_MATRIX = 16  # numbers

# A point's place, covariance and weight; its row of `Landmarks.slack`; and its say in the start.
_FIELDS = "x y xx xy yx yy weight slack along_x along_y along_z pull"
POINT = np.dtype([(name, np.float64) for name in _FIELDS.split()])


@quick_kernel
def solve(
    points: Array,
    views: Float64Array,
    modes: Float32Array,
    rows: Int64Array,
    prior: Float32Array,
    free: int,
    matrix: Float64Array,
    unknowns: Float32Array,
    normal: Float32Array,
    work: Float32Array,
) -> bool:
    """False if the points are too few, or all in one place. Every array is flat.

    Args:
        points: n of `POINT`. Those that are missing are cleared.
        views: For each view of the mean head that the start tries, its (4, 4) matrix and then its
            (n, 2) points.
        modes, rows: As in `Landmarks`.
        prior: (w, w), the priors' part of the quadratic form.
        free: How many of the unknowns have no bounds: those of the pose and the identity.
        matrix: (4, 4), which is filled in.
        unknowns: (w,), where to start. They are replaced by the result.
        normal: (w, w), whose upper triangle becomes the last step's quadratic form.
        work: (w + 2n + 4, w) of room.
    """
    scale = _start(points, views, matrix)
    if not 1e-9 < scale < 1e12:
        return False
    width = len(unknowns)
    for _ in range(STEPS):
        _linearise(points, modes, rows, matrix, scale, unknowns, work)
        _gram(work, 2 * len(points), width, free, normal)
        for c in range(0, len(normal), LANES):
            sums = add(load(normal, c), load(prior, c))
            store(normal, c, sums)
            store(work, c, sums)
        _eliminate(work, width, free)
        _descend(work, free, unknowns)
        for row in range(free - 1, -1, -1):  # Back substitution.
            unknowns[row] -= _dot(work, row, row, unknowns) / work[row * width + row]
        matrix[3] += scale * unknowns[0]
        matrix[7] += scale * unknowns[1]
        for c in range(2, POSE):
            step = min(max(unknowns[c], -_LARGEST_STEP), _LARGEST_STEP)
            if c == 2:
                scale *= math.exp(step)
            else:
                _turn(matrix, c - 3, step)
    for c in range(12):
        if c % 4 < 3:  # The rotation, and not the shift.
            matrix[c] *= scale
    return math.isfinite(matrix[0] + matrix[3] + matrix[7])


@inner
def _turn(matrix: Float64Array, axis: int, angle: float) -> None:
    """Follow the matrix's rotation by one about that axis."""
    cos = math.cos(angle)
    sin = math.sin(angle)
    for column in range(3):
        a = (axis + 1) % 3 * 4 + column
        b = (axis + 2) % 3 * 4 + column
        first = matrix[a]
        second = matrix[b]
        matrix[a] = cos * first - sin * second
        matrix[b] = sin * first + cos * second


@inner
def _dot(table: Float32Array, row: int, first: int, unknowns: Float32Array) -> float:
    """A row of the table times the unknowns, from the vector that holds column `first`."""
    width = len(unknowns)
    sums = splat(0)
    for c in range(first // LANES * LANES, width, LANES):
        sums = multiply_add(load(table, row * width + c), load(unknowns, c), sums)
    product: float = total(sums)
    return product


@quick_kernel  # An `inner` could not test for NaN.
def _start(points: Array, views: Float64Array, matrix: Float64Array) -> float:
    """Of some views of the mean head, take the one that a 2D similarity brings nearest.

    It returns the scale, or 0, and puts the rotation and the shift in `matrix`.
    """
    count = len(points)
    present = 0
    mass = middle_u = middle_v = 0.0
    for i in range(count):
        point = points[i]
        if math.isfinite(point.x + point.y + point.xx) and point.weight > 0:
            present += 1
        else:
            point.x = point.y = point.xx = point.xy = point.yy = point.weight = 0.0
        point.pull *= point.weight
        mass += point.pull
        middle_u += point.pull * point.x
        middle_v += point.pull * point.y
    if present < _FEWEST:
        return 0.0
    middle_u /= mass
    middle_v /= mass
    best = -1.0
    chosen = 0
    real = imaginary = shift_x = shift_y = 0.0
    for view in range(0, len(views), _MATRIX + 2 * count):
        sum_x = sum_y = squares = dots = crosses = 0.0
        for i in range(count):
            point = points[i]
            x = views[view + _MATRIX + 2 * i]
            y = views[view + _MATRIX + 2 * i + 1]
            u = point.x - middle_u
            v = point.y - middle_v
            sum_x += point.pull * x
            sum_y += point.pull * y
            squares += point.pull * (x * x + y * y)
            dots += point.pull * (x * u + y * v)
            crosses += point.pull * (x * v - y * u)
        spread = squares - (sum_x * sum_x + sum_y * sum_y) / mass
        explained = (dots * dots + crosses * crosses) / spread
        if explained > best:
            best = explained
            chosen = view
            real = dots / spread
            imaginary = crosses / spread
            shift_x = middle_u - (real * sum_x - imaginary * sum_y) / mass
            shift_y = middle_v - (imaginary * sum_x + real * sum_y) / mass
    for c in range(_MATRIX):
        matrix[c] = views[chosen + c]
    matrix[3] = shift_x
    matrix[7] = shift_y
    _turn(matrix, 2, math.atan2(imaginary, real))
    return math.sqrt(real * real + imaginary * imaginary)


@inner
def _linearise(
    points: Array,
    modes: Float32Array,
    rows: Int64Array,
    matrix: Float64Array,
    scale: float,
    unknowns: Float32Array,
    work: Float32Array,
) -> None:
    """Two whitened rows for each point, whose product with the unknowns is its misfit in cm.

    They follow three rows of `work` that hold the modes of the point at hand.
    """
    width = len(unknowns)
    r00, r01, r02 = matrix[0], matrix[1], matrix[2]
    r10, r11, r12 = matrix[4], matrix[5], matrix[6]
    r20, r21, r22 = matrix[8], matrix[9], matrix[10]
    place = math.atan2(r20, r22) / _STATION + _STATIONS // 2
    whole: Any = np.int64(place)  # Numba would compile `int` as one more function.
    station: int = min(max(whole, 0), _STATIONS - 2)
    share = min(max(place - station, 0.0), 1.0)
    unit = 1 / scale
    for i in range(len(points)):
        point = points[i]
        near = rows[i * _STATIONS + station] * 3 * width
        far = rows[i * _STATIONS + station + 1] * 3 * width
        for c in range(0, 3 * width, LANES):
            nearer = multiply(splat(1 - share), load(modes, near + c))
            store(work, c, multiply_add(splat(share), load(modes, far + c), nearer))
        own_x = _dot(work, 0, 0, unknowns)
        own_y = _dot(work, 1, 0, unknowns)
        own_z = _dot(work, 2, 0, unknowns)
        x = r00 * own_x + r01 * own_y + r02 * own_z
        y = r10 * own_x + r11 * own_y + r12 * own_z
        z = r20 * own_x + r21 * own_y + r22 * own_z

        along_x = r00 * point.along_x + r01 * point.along_y + r02 * point.along_z
        along_y = r10 * point.along_x + r11 * point.along_y + r12 * point.along_z
        xx = point.xx * unit * unit + point.slack * point.slack + along_x * along_x
        xy = point.xy * unit * unit + along_x * along_y
        yy = point.yy * unit * unit + point.slack * point.slack + along_y * along_y
        # (u, v) is in turn each row of the matrix that whitens this covariance and weighs it.
        u = math.sqrt(point.weight / xx)
        v = 0.0
        for at in range((3 + 2 * i) * width, (5 + 2 * i) * width, width):
            by_x = splat(u * r00 + v * r10)
            by_y = splat(u * r01 + v * r11)
            by_z = splat(u * r02 + v * r12)
            for c in range(0, width, LANES):
                sums = multiply(by_x, load(work, c))
                sums = multiply_add(by_y, load(work, width + c), sums)
                store(work, at + c, multiply_add(by_z, load(work, 2 * width + c), sums))
            work[at] = u
            work[at + 1] = v
            work[at + 2] = u * x + v * y
            work[at + 3] = -v * z
            work[at + 4] = u * z
            work[at + 5] = v * x - u * y
            work[at + width - 1] -= (u * (point.x - matrix[3]) + v * (point.y - matrix[7])) * unit
            v = math.sqrt(point.weight / (yy - xy * xy / xx))
            u = -v * xy / xx


@inner
def _gram(work: Float32Array, count: int, width: int, free: int, normal: Float32Array) -> None:
    """JᵀJ, in blocks of 8 by 8 that stay in registers.

    Below the diagonal, only the blocks of the expression are needed.
    """
    for a in range(0, width, LANES):
        for b in range(min(a, free) // LANES * LANES, width, LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
            for row in range(3 * width, (3 + count) * width, width):
                right = load(work, row + b)
                at = np.uint64(row + a)
                s0 = multiply_add(splat(work[at]), right, s0)
                s1 = multiply_add(splat(work[at + np.uint64(1)]), right, s1)
                s2 = multiply_add(splat(work[at + np.uint64(2)]), right, s2)
                s3 = multiply_add(splat(work[at + np.uint64(3)]), right, s3)
                s4 = multiply_add(splat(work[at + np.uint64(4)]), right, s4)
                s5 = multiply_add(splat(work[at + np.uint64(5)]), right, s5)
                s6 = multiply_add(splat(work[at + np.uint64(6)]), right, s6)
                s7 = multiply_add(splat(work[at + np.uint64(7)]), right, s7)
            corner = a * width + b
            store(normal, corner, s0)
            store(normal, corner + width, s1)
            store(normal, corner + 2 * width, s2)
            store(normal, corner + 3 * width, s3)
            store(normal, corner + 4 * width, s4)
            store(normal, corner + 5 * width, s5)
            store(normal, corner + 6 * width, s6)
            store(normal, corner + 7 * width, s7)


@inner
def _eliminate(system: Float32Array, width: int, free: int) -> None:
    """Gaussian elimination of the first `free` unknowns, which leaves their Schur complement."""
    damping = DAMPING * system[0]
    for pivot in range(free):
        above = pivot * width
        system[above + pivot] += damping if pivot < POSE else 0.0
        inverse = -1 / system[above + pivot]
        for row in range(pivot + 1, width):
            factor = splat(system[above + row] * inverse)
            for c in range(min(row, free) // LANES * LANES, width, LANES):
                at = row * width + c
                store(system, at, multiply_add(factor, load(system, above + c), load(system, at)))


@inner
def _descend(system: Float32Array, free: int, unknowns: Float32Array) -> None:
    """Move the weights of expression to what is best while each stays within 0 and 1.

    It may spoil the free unknowns, which are solved for afterwards.
    """
    width = len(unknowns)
    # Rows beyond the system's own. The last two take turns to hold the place that FISTA looks at.
    scales = width * width
    rates = scales + width
    ahead = rates + width
    after = ahead + width
    for a in range(width):
        is_weight = free <= a < width - 1
        system[scales + a] = 1 / math.sqrt(system[a * width + a]) if is_weight else 0.0
        system[ahead + a] = unknowns[a]
    first = free // LANES * LANES
    # By Gershgorin's theorem these steps cannot overshoot.
    for c in range(first, width, LANES):
        sums = splat(0)
        for b in range(free, width):
            sizes = simd.absolute(load(system, b * width + c))
            sums = multiply_add(splat(system[scales + b]), sizes, sums)
        store(system, rates + c, sums)
        for a in range(c, c + LANES):
            system[rates + a] = -system[scales + a] / (system[rates + a] + 1e-30)
    for descent in range(DESCENTS):
        momentum = splat(descent / (descent + 3))
        for c in range(first, width, LANES):
            slopes = splat(0)
            for b in range(free, width):
                slopes = multiply_add(splat(system[ahead + b]), load(system, b * width + c), slopes)
            moved = multiply_add(load(system, rates + c), slopes, load(system, ahead + c))
            moved = simd.minimum(simd.maximum(moved, splat(0)), splat(1))
            change = simd.subtract(moved, load(unknowns, c))
            store(system, after + c, multiply_add(momentum, change, moved))
            store(unknowns, c, moved)
        ahead, after = after, ahead
