from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import distance, leaves

import lineament
from lineament import LineamentError, NetworkSettings, Scene, Schedule, TeacherSettings
from lineament.core.geometry import bounding_box
from lineament.core.progress import silent
from lineament.features.frames import Region
from lineament.fitting.regression.hourglass import CELL, SIDE, HourglassExpert
from lineament.training.data.augmentation import Augmentation
from lineament.training.neural.mlp_samples import MODEL_LABELLED

KNOWN, NEW = leaves(24, seed=0), leaves(8, seed=1)
MILD = Augmentation(roll=4.0, stretch=0.02, relight=0.3)
TEACHER = TeacherSettings((16, 16, 32), 1, Schedule(700, 2, 4, 8e-3, 0.01), 0, keep=True)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_the_hourglasss_integers_are_what_pytorch_computes(torch, portrait):
    from lineament.training.neural.hourglass_module import HourglassNetwork

    torch.manual_seed(0)
    network = HourglassNetwork(5, (16, 32, 48), 2, 0)
    pixels = portrait[:SIDE, 130:322, 1].copy()
    with torch.no_grad():
        for _ in range(30):  # So that batch norm keeps every layer's outputs lively.
            network.maps(torch.tensor(pixels[None]))
        logits = network.eval().maps(torch.tensor(pixels[None]))[-1][0].permute(1, 2, 0).numpy()
    expert = HourglassExpert(5, (16, 32, 48), 2, network.rounded(), 1.0, None)
    own = expert.logits(pixels).reshape(SIDE // CELL, SIDE // CELL, 5)
    found, expected = (x - x.mean(axis=(0, 1)) for x in (own, logits))
    assert np.std(found - expected) < 0.06 * np.std(expected)

    across = (np.exp(own) / np.exp(own).sum(axis=(0, 1))).sum(axis=0)
    x = (np.arange(SIDE // CELL) + 0.5) * CELL - SIDE / 2
    assert_allclose(expert.moments(pixels)[:, [0, 2]].T, [x @ across, x**2 @ across], 1e-3, 1e-3)

    again = HourglassNetwork.of(expert, torch.tensor(pixels[None]))
    taken = again.maps(torch.tensor(pixels[None]))[-1][0].permute(1, 2, 0).numpy(force=True)
    assert np.std(taken - own) < 0.06 * np.std(expected)


def test_a_teacher_labels_boxed_objects_teaches_and_is_kept(torch, tmp_path):
    from lineament.training.neural.distillation import Teacher

    scenes = [Scene(s.image, np.array([bounding_box(s.points), (0, 0, 9, 9)])) for s in NEW]
    settings = NetworkSettings((24, 60), (8, 8), 16, MILD, Schedule(400, 20, 32, 6e-3), 0, TEACHER)
    model = lineament.train(KNOWN, settings, unlabelled=scenes[:2], checkpoint=tmp_path / "run")
    model.save(tmp_path / "model")
    model = lineament.load(tmp_path / "model")
    assert isinstance(model.cascade.stages[-1].expert, HourglassExpert)
    fits = [model.fit(scene.image, scene.boxes[0]).points for scene in scenes]
    assert distance(np.array(fits), NEW.shapes) < 0.9  # The mean shape in the box is 3.5 px off.

    only_calibrated = replace(settings, schedule=Schedule(views=0), teacher=None)
    without = lineament.train(KNOWN, only_calibrated, start=model)  # As face68 is made of deep68.
    assert [stage.expert for stage in without.cascade.stages] == [
        stage.expert for stage in model.cascade.stages[:-1]
    ]

    teacher = Teacher(
        model.cascade.stages[-1].framing, replace(model.cascade.stages[-1].expert, share=1.0)
    )
    labelled = teacher.with_pseudo_labels(KNOWN.with_samples(KNOWN[:2]), scenes, silent)
    assert [MODEL_LABELLED in sample.tags for sample in labelled[:4]] == [False, False, True, True]
    assert 6 <= len({id(sample.image) for sample in labelled}) - 2 <= len(NEW)
    for sample in labelled:
        (truth,) = (s.points for s in (*KNOWN, *NEW) if s.image is sample.image)
        assert distance(sample.points, truth) < 2


def test_a_network_goes_on_from_where_it_was(torch, portrait, face):
    from lineament.training.neural.mlp_module import StageNetwork

    stage = lineament.load().cascade.stages[-1]
    again = StageNetwork.of(stage.expert, stage.framing.size, 0).expert()
    crop = stage.framing.cut(Region(portrait, face.points), face.points + 1)
    found, expected = (e.respond(crop, None).estimate.points for e in (again, stage.expert))
    assert_allclose(found, expected, atol=0.02)
    with pytest.raises(LineamentError, match="not those of the model face68"):
        lineament.train(KNOWN, "network", start=lineament.load())
    with pytest.raises(LineamentError, match="only a network"):
        lineament.train(KNOWN, "network", start=lineament.load("stasm77"))


def test_a_teacher_is_set_in_a_settings_file(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text('method = "network"\n[teacher]\nkeep = true\nwidths = [32, 48]')
    assert lineament.read_settings(path).teacher == TeacherSettings((32, 48), keep=True)
    path.write_text('method = "network"\n[teacher]\nwidths = [30, 48]')
    with pytest.raises(LineamentError, match=r"settings\.toml.*multiple of 16"):
        lineament.read_settings(path)


def test_unlabelled_images_need_a_teacher():
    with pytest.raises(LineamentError, match="teacher"):
        lineament.train(KNOWN, unlabelled=[Scene(NEW[0].image, np.zeros((0, 4)))])


def test_deep68_agrees_with_face68_and_honours_pins(portrait, face):
    model = lineament.load("deep68")
    (fit,) = model.find(portrait, max_faces=1)
    assert distance(fit.points, face.points) < 1.5
    assert fit.confidence > 0.9
    pinned = model.fit(portrait, fit.box, pins={8: fit.points[8] + (0, 6)})
    assert (pinned.points[8] == fit.points[8] + (0, 6)).all()
    assert pinned.points[7, 1] > fit.points[7, 1] + 1
