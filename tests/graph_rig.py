"""Running tensor forms and exported models in ONNX Runtime, for tests."""

import numpy as np
import pytest

pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

import lineament.model.export  # noqa: E402, F401 (it fills the table of forms)
from lineament.core.graph import Scope  # noqa: E402
from lineament.core.onnx_file import serialised  # noqa: E402


def session_of(model):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(model, options)


def compiled(function, *dtypes):
    """`function` of tensors, which gives a tuple of them, as a function of arrays."""
    with Scope() as scope:
        for value in function(*map(scope.take, dtypes)):
            scope.give(value)
    session = session_of(serialised(scope, {}))

    def run(*arrays):
        pairs = zip(scope.inputs, arrays, strict=True)
        return session.run(None, {t.name: np.ascontiguousarray(a, t.dtype) for t, a in pairs})

    return run


class Exported:
    """A model's file, called as a user would."""

    def __init__(self, model, path, **options):
        model.export(path, **options)
        self.path = path
        self.session = session_of(path)

    def __call__(self, image, **starts):
        feed = {name: np.array(rows, np.float32) for name, rows in starts.items()}
        feed["image"] = np.ascontiguousarray(np.atleast_3d(image))
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feed), strict=True))
