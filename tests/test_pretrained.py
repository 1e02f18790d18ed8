"""The method pretrained: with a tiny backbone made here, and with the real one if it can be had."""

import json
import logging
import pickle
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file
from synthetic import LEAF, distance, leaves, write_folder

import lineament
from lineament import ModelError, PretrainedSettings
from lineament.annotator import retraining
from lineament.annotator.sources import Source
from lineament.annotator.study import Study
from lineament.features import backbone
from lineament.features.backbone import DEFAULT_BACKBONE, FOLDER_VARIABLE, Backbone

pytest.importorskip("torch")
QUICK = PretrainedSettings(sizes=(26, 60), inputs=100, views=24)


def write_backbone(folder, seed):
    shapes = {"embeddings.cls_token": (1, 1, 8), "embeddings.position_embeddings": (1, 17, 8)}
    layers = {"embeddings.patch_embeddings.projection": (8, 3, 4, 4), "layernorm": (8,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{part}"] = (8, 8)
        for number in (1, 2):
            layers |= {f"{block}.norm{number}": (8,), f"{block}.mlp.fc{number}": (8, 8)}
            shapes[f"{block}.layer_scale{number}.lambda1"] = (8,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (8,)}
    rng = np.random.default_rng(seed)
    folder.mkdir()
    weights = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    config = {"num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
    config |= {"model_type": "dinov2", "layer_norm_eps": 1e-6}
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    return folder


@pytest.fixture(autouse=True)
def _small_and_afresh(monkeypatch):
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr(backbone, "_loaded", {})
    monkeypatch.setattr("lineament.training.parts.train._WHOLE", 128)
    monkeypatch.setattr("lineament.training.parts.train._CLOSER", 96)
    monkeypatch.setattr("lineament.training.regression.ridge._FEWEST_ROWS", 600)


def test_a_folder_serves_and_a_missing_or_other_backbone_is_refused(tmp_path, monkeypatch):
    folder = write_backbone(tmp_path / "tiny", 0)
    (leaf,) = one = leaves(1, seed=0)
    image = np.dstack([leaf.image, leaf.image // 2, 255 - leaf.image])
    one = one.with_samples([replace(leaf, image=image)])
    lineament.train(one, replace(QUICK, backbone=str(folder))).save(tmp_path / "model")
    assert str(tmp_path).encode() not in (tmp_path / "model").read_bytes()
    model = lineament.load(tmp_path / "model")
    assert model.sees_colour
    assert model.card["held_out"]["count"] == 0

    backbone._loaded.clear()
    backbone._tokens.cache_clear()
    with pytest.raises(ModelError, match=f"'tiny' is no folder.*{FOLDER_VARIABLE}"):
        model.fit(image)
    for place, cause in ((tmp_path, "cannot read"), (write_backbone(tmp_path / "other", 1), "SHA")):
        monkeypatch.setenv(FOLDER_VARIABLE, str(place))
        with pytest.raises(ModelError, match=cause):
            model.fit(image)
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
    assert distance(model.fit(image).points, leaf.points) < 2
    twice = replace(model.closer, expert=replace(model.closer.expert, looks_twice=True))
    apart = distance(replace(model, closer=twice).fit(image).points, model.fit(image).points)
    assert 0 < apart < 1


def test_the_annotator_goes_over_to_a_model_that_was_really_trained(tmp_path, monkeypatch):
    def run(self, take, work, *job):
        """In this process, where the settings are small, but pickled as between processes."""
        work(SimpleNamespace(send=lambda message: take(pickle.loads(pickle.dumps(message)))), *job)

    monkeypatch.setenv(FOLDER_VARIABLE, str(write_backbone(tmp_path / "tiny", 0)))
    monkeypatch.setattr(retraining, "_QUICK", lineament.RidgeSettings(QUICK.sizes, 100, views=0))
    monkeypatch.setattr(retraining, "_PRETRAINED", replace(QUICK, views=16))
    monkeypatch.setattr(retraining.Learner, "_run", run)
    monkeypatch.setattr("os.nice", lambda step: 0, raising=False)
    (leaf,) = one = leaves(1, seed=0)
    study = Study(Source(write_folder(tmp_path / "leaves", one)), LEAF)
    learner = retraining.Learner(study, None, pretrained=True)
    learner.start()
    try:
        deadline = time.monotonic() + 300
        while not (learner.proposer and learner.proposer.model.card["method"] == "pretrained"):
            assert time.monotonic() < deadline
            assert not learner.problem
            time.sleep(0.05)
        reopened = retraining.Learner(study, None, pretrained=True).proposer.model
    finally:
        learner.close()
        study.close()
    assert reopened.card["method"] == "pretrained"
    assert distance(reopened.fit(leaf.image).points, leaf.points) < 3


def test_a_backbone_without_its_last_layer_gives_the_first_numbers(tmp_path):
    whole = Backbone.named(str(write_backbone(tmp_path / "tiny", 0)))
    image = leaves(1, seed=0)[0].image
    assert_array_equal(whole.without_last_layer().tokens(image), whole.tokens(image)[..., :16])
    with pytest.raises(ModelError, match="other tokens"):
        replace(whole, length=12).network()


def test_a_folder_of_something_else_is_refused_before_any_work(tmp_path):
    folder = write_backbone(tmp_path / "tiny", 0)
    (folder / "model.safetensors").write_bytes(b"a page that a proxy sent")
    with pytest.raises(ModelError, match="does not hold a DINOv2"):
        lineament.train(leaves(1, seed=0), replace(QUICK, backbone=str(folder)))


def test_fetching_is_announced_and_its_failure_explained(monkeypatch, caplog):
    hub = pytest.importorskip("huggingface_hub")

    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(hub, "hf_hub_download", offline)
    backbone._fetched.cache_clear()
    with caplog.at_level(logging.WARNING), pytest.raises(ModelError, match=FOLDER_VARIABLE):
        Backbone.named(DEFAULT_BACKBONE)
    assert "Fetching facebook/dinov2-small" in caplog.text


def real_backbone():
    pytest.importorskip("huggingface_hub")
    try:
        return Backbone.named(DEFAULT_BACKBONE)
    except ModelError as error:
        if "cannot fetch" not in str(error):
            raise
        pytest.skip("the model hub cannot be reached")


@pytest.mark.filterwarnings("ignore:::huggingface_hub")
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 0.002), (True, 0.5)])
def test_the_tokens_are_those_that_transformers_gives(bfloat16, tolerance, monkeypatch):
    """The expected numbers are from the hidden states of its `Dinov2Model`, in release 5.27."""
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: bfloat16, raising=False)
    real = real_backbone()
    y, x = np.indices((48, 72))
    picture = np.dstack([3 * x, 5 * y, x * y % 256]).astype(np.uint8)
    expected = [
        [0.476, -2.489, 0.157, 14.075],
        [0.696, -4.842, -0.322, 7.262],
        [1.343, -0.539, 0.31, 1.001],
    ]
    token = real.network().tokens(picture, real.length)[1, 4]
    assert_allclose(token[::96].reshape(3, 4), expected, atol=tolerance)


@pytest.mark.filterwarnings("ignore:::huggingface_hub")
def test_the_real_backbone_learns_from_one_image():
    real = real_backbone()
    model = lineament.train(leaves(1, seed=0), QUICK)
    assert model.search.cascade.stages[0].expert.network.features.backbone == real
    assert lineament.evaluate(model, leaves(6, seed=1)).summary["mre"] < 2.5

    # Its tokens tell what a thing is: a leaf's spot is most like the spot of another, elsewhere.
    one, other = leaves(2, seed=2)
    tokens = [real.tokens(image) for image in (one.image, np.roll(other.image, 30, axis=1))]
    x, y = (one.points[6] // 12).astype(int)
    likeness = tokens[1] @ tokens[0][y, x] / np.linalg.norm(tokens[1], axis=2)
    best = np.unravel_index(likeness.argmax(), likeness.shape)[::-1]
    assert distance(12 * np.array(best) + 5.5, other.points[6] + (30, 0)) < 14
