"""`find_all`: a stream of images in, and a stream of results out."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import starmap
from typing import Any, TypeVar

import numpy as np

from lineament.batch.inputs import expanded
from lineament.batch.results import Result, Task, result_of
from lineament.batch.summary import Summary
from lineament.batch.workers import on_all_cores
from lineament.core.errors import LineamentError
from lineament.core.parallel import in_order
from lineament.images.read import ImageSource
from lineament.model.choice import ModelChoice, chosen
from lineament.model.model import DEFAULT_MODEL, Model

Finished = TypeVar("Finished")


def find_all(
    images: ImageSource | Iterable[ImageSource],
    model: ModelChoice = DEFAULT_MODEL,
    *,
    jobs: int | None = None,
    client: Any = None,
    **options: Any,
) -> Generator[Result, None, None]:
    """Landmark many images, on all cores or on a cluster.

    It is `Model.find` as an ordered parallel map. It reads only a little ahead, so memory stays
    flat. To save the results, see `find_to_file`.

    Parameters
    ----------
    images : image, folder or glob pattern, or an iterable of those
        A folder gives all the images under it, but for the overlays of earlier runs.
    model : Model, str or path, optional
        A model, a bundled model's name or a model file.
    jobs : int, optional
        The most threads to use. By default, one for each core.
    client : distributed.Client, optional
        A Dask client, whose workers then do the work.
    **options
        As for `Model.find`.

    Yields
    ------
    Result
        One for each image, in order. An image that cannot be read has its `error`.

    Raises
    ------
    LineamentError
        If a folder has no images, an option is out of range, or the cluster fails.

    Examples
    --------
    >>> for result in lineament.find_all(["photo.jpg", "gone.jpg"]):
    ...     print(result.image, len(result.faces), result.error is None)
    photo.jpg 1 True
    gone.jpg 0 False
    """
    require_jobs(jobs)
    one_picture = isinstance(images, np.ndarray) and images.ndim < 4
    single = one_picture or isinstance(images, str | bytes) or not isinstance(images, Iterable)
    given: Any = [images] if single else images
    tasks = map(Task, expanded(given, Summary()))
    yield from found_and_finished(
        tasks, chosen(model), options, lambda _, result: result, jobs, client
    )


def require_jobs(jobs: int | None) -> None:
    if jobs is not None and jobs < 1:
        raise LineamentError(f"jobs must be at least 1, got {jobs}")


def found_and_finished(
    tasks: Iterator[Task],
    model: Model,
    options: dict[str, Any],
    finish: Callable[[Task, Result], Finished],
    jobs: int | None,
    client: Any,
    *,
    may_fork: bool = False,
) -> Generator[Finished, None, None]:
    """`finish` runs on the thread that found the result: a third would hold the others up.

    With `may_fork`, that may be in another process: see `on_all_cores`.
    """
    find = partial(result_of, model, options)
    if client is not None:
        from lineament.batch.dask import on_cluster

        yield from starmap(finish, on_cluster(client, model, options, tasks))
    elif may_fork:
        yield from on_all_cores(find, finish, tasks, jobs)
    else:
        yield from in_order(lambda task: finish(task, find(task)), tasks, jobs)
