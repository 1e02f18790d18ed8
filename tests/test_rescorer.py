"""The detector's later stages."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lineament
from lineament.detection.cnn import bundled_detector
from lineament.detection.detection import Detection
from lineament.detection.rescorer import DESIGNS
from lineament.features.contrast import CONTRAST, MIDDLE, standardised


@pytest.mark.parametrize("stage", range(3))
def test_it_tells_an_upright_face_from_an_overturned_one_and_from_other_things(
    portrait, face, stage
):
    grey = lineament.read_image(portrait, grey=True)

    def logit(box, roll=0):
        rescorer = bundled_detector().rescorers[stage]
        undecided = Detection(box, 0.0, roll)
        if stage == 2:  # The blend heeds a second opinion too little for it to decide alone.
            return rescorer.evidence(grey, undecided)[1]
        return rescorer.logit(grey, undecided)

    assert logit(face.box) > 2
    assert logit(face.box, 180) < 0
    assert logit((130, 330, 220, 420)) < -2


def test_a_square_has_one_contrast_whatever_the_light():
    pattern = np.random.default_rng(0).normal(size=(48, 48)).astype(np.float32)
    square = standardised(90 + 36 * pattern)
    assert_allclose([square.mean(), square.std()], [MIDDLE, 0.9 * CONTRAST], atol=1)
    assert_allclose(standardised(20 + 36 * pattern), square, atol=1)
    assert (standardised(np.full((48, 48), 7, np.float32)) == MIDDLE).all()


@pytest.mark.parametrize("kind", DESIGNS)
def test_it_learns_from_mined_proposals_and_its_integers_are_what_pytorch_computes(
    portrait, face, kind
):
    torch = pytest.importorskip("torch")
    from lineament.training.neural.rescorer import RescorerNetwork
    from lineament.training.neural.rescorer_samples import RescorerSamples, SceneSet

    scenes = SceneSet([lineament.Scene(portrait, np.array([face.box]))], 4, is_complete=True)
    samples = RescorerSamples.mine(
        kind, replace(bundled_detector(), rescorers=()), [scenes], seed=0
    )
    records = np.empty(64, samples.record_type)
    samples.fill(records, None, (0,))
    squares = torch.tensor(records["square"].copy())
    is_face = torch.tensor(records["is_face"].copy())
    torch.manual_seed(0)
    network = RescorerNetwork(kind)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(40):
        optimiser.zero_grad()
        network(is_face, squares).backward()
        optimiser.step()
    rescorer = network.rescorer(squares)
    logits = np.array([rescorer.square_logit(square.copy()) for square in records["square"]])
    assert_allclose(logits, network.predict(squares).numpy(force=True), rtol=0.02, atol=0.1)
    assert np.mean((logits > 0) == records["is_face"]) > 0.9
