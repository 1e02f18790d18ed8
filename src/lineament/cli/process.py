"""What the command may do, and the library may not, because the whole process is its own."""

import atexit
import gc
import warnings

from lineament.batch import workers

_WHILE_STARTING = 1_000_000  # New objects between collections. Imports make many, and no garbage.
_AFTERWARDS = 50_000


def take_over_process() -> None:
    """Spares it the collections of garbage that would take a third of a short run."""
    gc.set_threshold(_WHILE_STARTING)
    gc.callbacks.append(lambda *_: gc.set_threshold(_AFTERWARDS))
    atexit.register(gc.freeze)  # The system takes the memory back far sooner.
    workers.POLICY.may_fork = True
    # A progress bar's thread holds nothing that the forked processes use.
    warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
