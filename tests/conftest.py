import importlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from synthetic import leaves

import lineament
from lineament.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

PORTRAIT = Path(__file__).parents[1] / "examples" / "astronaut.jpg"


@pytest.fixture
def recipe(monkeypatch):
    """Imports a module of `recipes/`."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "recipes")
    return importlib.import_module


@pytest.fixture(scope="session")
def portrait_path():
    return PORTRAIT


@pytest.fixture(scope="session")
def portrait():
    pixels = lineament.read_image(PORTRAIT)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def face(portrait):
    return lineament.find(portrait)[0]


@pytest.fixture(scope="session", params=["face68", "stasm77", "basm68"])
def model(request):
    return lineament.load(request.param)


@pytest.fixture(scope="session")
def jawless_model(portrait, face):
    """Of a face's 17 inner points, which do not fill the detector's box."""
    inner = face.to("me17")
    samples = [lineament.Sample(np.roll(portrait, n, 1), inner.points + (n, 0)) for n in range(4)]
    return lineament.train(
        lineament.Dataset(samples, inner.scheme), lineament.RidgeSettings(views=64)
    )


@pytest.fixture(scope="session")
def leaf_model():
    return lineament.train(leaves(24, seed=0))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("LINEAMENT_DATA"):
        pytest.skip("LINEAMENT_DATA does not name the data folder")
    return Path(os.environ["LINEAMENT_DATA"])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, portrait_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # So that it is put back afterwards.
    monkeypatch.setattr("lineament.cli.first_run.announce_compiling", lambda **_: None)
    shutil.copy(portrait_path, "photo.jpg")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run
