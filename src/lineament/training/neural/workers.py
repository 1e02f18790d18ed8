"""Loader workers, which make records on every core. They share files, and load no PyTorch."""

import pickle
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import joblib
import numpy as np

from lineament.core.arrays import Array

CHUNK = 64  # Records that share a seed, so that the number of workers changes nothing.


class SampleGenerator(Protocol):
    @property
    def record_type(self) -> np.dtype[np.void]:
        """Its fields are the arguments of the network's `forward`."""

    def fill(self, records: Array, snapshot: Any, seed: Sequence[int], /) -> None: ...


def drawn(
    samples: SampleGenerator, count: int, seed: Sequence[int], snapshot: object = None
) -> Array:
    """So many new records."""
    records = np.empty(count, samples.record_type)
    samples.fill(records, snapshot, seed)
    return records


class LoaderWorkers:
    def __init__(self, folder: Path, samples: SampleGenerator, count: int, pool: Any) -> None:
        self._folder = folder
        self._pool = pool
        joblib.dump(samples, folder / "generator")
        self._record_type = samples.record_type
        self._count = count
        for number in (0, 1):  # Two rounds' records: one is filled while the other is read.
            _records_file(folder, number).touch()

    def records(self, number: int) -> Array:
        return np.fromfile(_records_file(self._folder, number), self._record_type)

    def begin(self, snapshot: object, seed: int, number: int) -> Iterable[None]:
        """Start on a round's `records`. They are ready once the result has been iterated."""
        # Protocol 5 keeps arrays read-only, as the compiled kernels expect them.
        (self._folder / "snapshot").write_bytes(pickle.dumps(snapshot, protocol=5))
        jobs: Iterable[None] = self._pool(
            joblib.delayed(_fill_chunk)(self._folder, seed, number, first)
            for first in range(0, self._count, CHUNK)
        )
        return jobs


def _records_file(folder: Path, number: int) -> Path:
    return folder / f"records{number % 2}"


def _fill_chunk(folder: Path, seed: int, number: int, first: int) -> None:
    records = drawn(_generator(folder), CHUNK, (seed, number, first), _snapshot(folder, number))
    # Not through a memory map, which the pool would take for a leak.
    with _records_file(folder, number).open("r+b") as file:
        file.seek(first * records.itemsize)
        file.write(records.view(np.uint8).data)


@lru_cache(1)
def _generator(folder: Path) -> Any:
    return joblib.load(folder / "generator", "c")


@lru_cache(1)
def _snapshot(folder: Path, _round: int) -> Any:
    return pickle.loads((folder / "snapshot").read_bytes())
