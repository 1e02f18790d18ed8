"""The bundled face models and the recipe that made them. None of these needs the data."""

import pytest

import lineament
from lineament.core.bundled import WEIGHTS
from lineament.detection.cnn import CnnDetector


@pytest.fixture(params=["faces_research", "faces_open"])
def plan(request, recipe, tmp_path):
    return recipe(request.param).plan(tmp_path / "data", tmp_path / "work")


def test_a_bundled_model_was_trained_with_its_recipes_settings(plan):
    recorded = lineament.load(plan.name).card["settings"]
    planned = ", ".join(repr(run.settings) for run in plan.landmark_runs)
    assert recorded.strip("[]") == planned


def test_a_bundled_detector_was_trained_with_its_recipes_schedules(plan):
    detector = CnnDetector.load(WEIGHTS / f"{plan.detector_file}.lineament")
    planned = [run.schedule for run in (plan.detector_run, *plan.rescorer_runs)]
    assert detector.card["settings"] == repr(planned)
