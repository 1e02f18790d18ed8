from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import distance, leaves

import lineament
from lineament import LineamentError, NetworkSettings, Scene, Schedule, TeacherSettings
from lineament.experts.hourglass import CELL, SIDE, HourglassExpert
from lineament.geometry import bounding_box
from lineament.progress import silent
from lineament.training.augmentation import Augmentation, Augmenter
from lineament.training.rehearsal import MODEL_LABELLED, Rehearsal
from lineament.training.specimens import Scenes, Specimens
from lineament.training.squares import Squares
from lineament.training.trainer import mean_shape

KNOWN, NEW = leaves(24, seed=0), leaves(8, seed=1)
MILD = Augmentation(roll=4.0, stretch=0.02, relight=0.3)
TEACHER = TeacherSettings((16, 16, 32), 1, Schedule(700, 2, 4, 8e-3, 0.01), 0, keep=True)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def augmenter(size):
    return Augmenter(Specimens.cut(KNOWN, size), KNOWN.scheme, mean_shape(KNOWN), size, MILD)


def test_the_hourglasss_integers_are_what_pytorch_computes(torch, portrait):
    from lineament.training.hourglass_module import HourglassNetwork

    torch.manual_seed(0)
    network, pixels = HourglassNetwork(5, (16, 32, 48), 2, 0), portrait[:SIDE, 130:322, 1].copy()
    with torch.no_grad():
        for _ in range(30):  # So that batch norm keeps every layer's outputs lively.
            network.maps(torch.tensor(pixels[None]))
        logits = network.eval().maps(torch.tensor(pixels[None]))[-1][0].permute(1, 2, 0).numpy()
    maps = HourglassExpert(5, network.widths, 2, network.rounded(), 1.0, None).maps(pixels)
    assert maps.shape == (SIDE // CELL, SIDE // CELL, 5)
    assert_allclose(maps.sum(axis=(0, 1)), 1)
    found, expected = (x - x.mean(axis=(0, 1)) for x in (np.log(maps), logits))
    assert np.std(found - expected) < 0.06 * np.std(expected)


def test_a_square_records_how_its_moves_look_in_each_stage():
    views, stages = augmenter(110), lineament.load().cascade.stages[:1]
    framing = replace(stages[0].framing, template=views.mean * 30)
    rehearsal = Rehearsal(views, Scenes.read([]), Squares(views))
    records = np.empty(20, rehearsal.record_type(1))
    rehearsal.fill(records, [(framing, None)], [0])
    assert records["hand_labelled"].sum() == records["present"].sum() > 10
    for record in records[records["present"] > 0]:
        in_stage = framing.template + record["deviations"][0] + record["offsets"][0]
        carried = record["points"] @ record["from_square"][0].T
        assert_allclose(carried - carried[0], in_stage - in_stage[0], atol=1e-3)


def test_a_teacher_labels_boxed_objects_teaches_and_is_kept(torch, tmp_path):
    from lineament.training.teacher import train_teacher

    scenes = [Scene(s.image, np.array([bounding_box(s.points), (0, 0, 9, 9)])) for s in NEW]
    settings = NetworkSettings((24, 60), (8, 8), 16, MILD, Schedule(400, 20, 32, 6e-3), 0, TEACHER)
    model = lineament.train(KNOWN, settings, unlabelled=scenes[:2], checkpoint=tmp_path / "run")
    model.save(tmp_path / "model")
    model = lineament.load(tmp_path / "model")
    assert isinstance(model.cascade.stages[-1].expert, HourglassExpert)
    fits = [model.fit(scene.image, scene.boxes[0]).points for scene in scenes]
    assert distance(np.array(fits), NEW.shapes) < 1.5  # The mean shape in the box is 3.5 px off.

    # A finished checkpoint is taken up as it is.
    own = lineament.training.trainer._split(KNOWN, 100, 0)[0]
    views = replace(augmenter(130), specimens=Specimens.cut(own, 1.35 * 124))
    labelled = train_teacher(views, TEACHER, 0, tmp_path / "run", silent).label(scenes, silent)
    assert len(labelled) >= 6
    for sample in labelled:
        (truth,) = (s.points for s in NEW if s.image is sample.image)
        assert distance(sample.points, truth) < 2
        assert sample.tags == {MODEL_LABELLED}


def test_a_teacher_is_set_in_a_settings_file(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text('method = "network"\n[teacher]\nkeep = true\nwidths = [32, 48]')
    assert lineament.read_settings(path).teacher == TeacherSettings((32, 48), keep=True)
    path.write_text('method = "network"\n[teacher]\nwidths = [30, 48]')
    with pytest.raises(LineamentError, match=r"settings\.toml.*multiples of 16"):
        lineament.read_settings(path)


def test_unlabelled_images_need_a_teacher():
    with pytest.raises(LineamentError, match="teacher"):
        lineament.train(KNOWN, unlabelled=[Scene(NEW[0].image, np.zeros((0, 4)))])
