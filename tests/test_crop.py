"""`crop`, and the measures and meshes that `find` can save."""

import csv
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import lineament
from lineament.batch.ledger import LEDGER_NAME
from lineament.features.sharpness import sharpness


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.face*")}


def faces_in(path):
    return [json.loads(line).get("faces") for line in Path(path).read_text().splitlines()]


@pytest.fixture
def cards(run, portrait):
    """Two different photos of one name. The second has two faces."""
    for card, pixels in (("a", portrait), ("b", np.hstack([portrait[:, ::-1], portrait]))):
        Path(card).mkdir()
        Image.fromarray(pixels).save(f"{card}/photo.png")


@pytest.mark.parametrize(("template", "side"), [("arcface", 112), ("ffhq", 1024), (None, 256)])
def test_a_crop_is_the_apis_and_is_listed(run, template, side):
    option = f"--template {template}" if template else ""
    assert run(f"crop photo.jpg -o out {option}") == (
        0,
        "",
        "lineament: 1 image done; 1 file saved\n",
    )
    (fit,) = lineament.find("photo.jpg")
    crop = lineament.read_image("out/photo.face0.png")
    assert crop.shape == (side, side, 3)
    assert np.array_equal(crop, fit.crop("photo.jpg", template=template))
    ((listed,),) = faces_in("out/crops.jsonl")
    assert listed["crop"] == "photo.face0.png"
    assert np.allclose(listed["crop_transform"], fit.crop_transform(template=template), atol=1e-5)


def test_each_filter_leaves_out_its_own_faces(run, portrait, face):
    Image.fromarray(cv2.GaussianBlur(portrait, (0, 0), 2.5)).save("blurred.png")
    Image.fromarray(portrait[: round(face["nose_tip"][1]) + 25]).save("cut.png")
    line = "crop photo.jpg blurred.png cut.png -o out --size 32 --threshold 0.5"
    assert "3 files saved" in run(line)[2]
    err = run(f"{line} --min-sharpness 0.4 --min-visibility 0.9 --max-yaw 20")[2]
    assert "1 file saved; 2 faces filtered out" in err
    causes = [faces[0].get("left_out") for faces in faces_in("out/crops.jsonl")]
    assert causes == [None, "sharpness", "visibility"]
    assert list(files_in("out")) == ["photo.face0.png"]
    for axis in ("yaw", "pitch"):
        run(f"crop photo.jpg -o out --max-{axis} 0")
        assert (faces_in("out/crops.jsonl")[0][0]["left_out"], files_in("out")) == (axis, {})


@pytest.mark.usefixtures("cards")
@pytest.mark.parametrize("has_ledger", [True, False])
def test_inputs_of_one_name_stay_apart_and_resuming_fills_the_gaps(run, has_ledger):
    run("crop a b -o whole --size 32")
    whole = files_in("whole")
    assert sorted(whole) == ["photo-2.face0.png", "photo-2.face1.png", "photo.face0.png"]
    run("crop a -o out --size 32")
    Path("out/photo.face0.png").unlink()
    if not has_ledger:
        Path("out", LEDGER_NAME).unlink()
    assert (
        "1 image done, and 1 kept from before; 3 files"
        in run("crop a b -o out --size 32 --resume")[2]
    )
    assert files_in("out") == whole
    assert run("crop b a -o out --size 32 --resume")[2].endswith("2 kept from before\n")
    assert "size 32, not 48" in run("crop a b -o out --size 48 --resume")[2]
    run("crop b a -o out --size 32")
    assert files_in("out") == whole


@pytest.mark.usefixtures("cards")
def test_a_users_files_are_never_replaced_and_crops_are_not_cropped(run):
    run("crop b -o b")
    Path("b/photo.face0.png").write_bytes(b"retouched")
    Path("b/photo.face1.png").unlink()
    run("crop b -o b --resume")
    assert sorted(files_in("b")) == ["photo.face0.png", "photo.face1.png"]
    shutil.copy("a/photo.png", "b/other.png")
    shutil.copy("a/photo.png", "b/other.face0.png")
    before = files_in("b")
    assert (
        "2 images done; 2 files saved; 3 other files passed" in run("crop b -o b --max-faces 1")[2]
    )
    after = files_in("b")
    assert after.keys() - before.keys() == {"photo.face0-2.png", "other.face0-2.png"}
    assert "photo.face1.png" not in after
    assert all(after[name] == before[name] for name in ("photo.face0.png", "other.face0.png"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("crop photo.jpg -o photo.jpg", "folder"),
        ("crop photo.jpg -o out --template celeba", "arcface"),
        ("crop photo.jpg -o out --size 0", "size"),
        ("crop photo.jpg -o out --format gif", "png"),
        ("crop photo.jpg -o out --min-sharpness 40", "from 0 to 1"),
        ("find photo.jpg -o out/a.tps --measures", "no place"),
        ("find photo.jpg --draw out --show teeth", "mesh"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_made(run, line, cause):
    status, _, err = run(line)
    assert (status, err.count("\n"), cause in err, Path("out").exists()) == (1, 1, True, False)


def test_an_unreadable_image_is_counted_and_the_run_goes_on(run):
    status, _, err = run("crop gone.jpg photo.jpg -o out --format jpg")
    assert (status, list(files_in("out"))) == (1, ["photo.face0.jpg"])
    assert "1 could not be read" in err
    assert "1 result of other runs left" in run("crop photo.jpg -o out")[2]


def test_sharpness_falls_with_blur_along_either_axis_and_ignores_contrast(portrait):
    grey = portrait[80:176, 178:274, 1]
    blurs = [sharpness(cv2.blur(grey, size)) for size in ((1, 1), (3, 1), (1, 7), (11, 11))]
    assert blurs == sorted(blurs, reverse=True)
    assert sharpness(grey // 2) == pytest.approx(blurs[0], abs=0.03)
    assert sharpness(np.zeros((96, 96), np.uint8)) == 0


def test_find_saves_measures_that_read_back_as_the_same_points(run):
    (fit,) = lineament.find("photo.jpg")
    for name in ("a.jsonl", "a.csv"):
        assert run(f"find photo.jpg -o {name} --measures")[0] == 0
        (sample,) = lineament.read_dataset(name)
        assert np.abs(sample.points - fit.points).max() < 0.01
        assert np.abs(sample.visibility - fit.visibility).max() < 0.01
        assert "measures" in run(f"find photo.jpg -o {name} --resume")[2]
    ((record,),) = faces_in("a.jsonl")
    (row,) = csv.DictReader(Path("a.csv").read_text().splitlines())
    assert float(row["pupil_left_x"]) == record["pupils"][1][0] == round(fit.pupils[1, 0], 2)
    assert float(row["gaze_pitch"]) == record["gaze"]["pitch"] == round(fit.gaze.pitch, 1)
    for name, weight in fit.expression.items():
        assert float(row[name]) == record["expression"][name] == round(weight, 3)


@pytest.mark.parametrize("name", ["a.csv", "a.tps"])
def test_meshes_are_saved_also_for_the_images_of_an_earlier_run(run, name):
    run(f"find photo.jpg -o {name}")
    shutil.copy("photo.jpg", "new.jpg")
    assert "2 files saved" in run(f"find photo.jpg new.jpg -o {name} --meshes heads --resume")[2]
    text = lineament.find("photo.jpg")[0].mesh.to_obj().encode()
    assert files_in("heads") == {"photo.face0.obj": text, "new.face0.obj": text}


def test_overlays_show_hidden_points_the_mesh_and_the_eyes(portrait, face):
    def count(overlay, colour):
        return (np.abs(overlay - np.array(colour)).sum(axis=2) < 60).sum()

    black = np.zeros_like(portrait)
    half_hidden = replace(face, unoccluded=np.arange(68) % 2.0)
    plain = lineament.draw(black, replace(face, unoccluded=None))
    assert count(lineament.draw(black, half_hidden), (215, 120, 255)) > 50
    assert count(plain, (215, 120, 255)) == count(plain, (0, 255, 255)) == 0
    assert count(lineament.draw(black, face, eyes=True), (0, 255, 255)) > 10
    forehead = np.s_[round(face.box[1]) - 12 : round(face.box[1]) - 4]
    assert lineament.draw(black, face, mesh=True)[forehead].any()
    assert not plain[forehead].any()


def test_a_dicom_file_with_no_ending_is_found_and_gives_its_scale(run, portrait):
    dicom = pytest.importorskip("test_dicom").dicom
    Path("disc").mkdir()
    Path("disc/IM0001").write_bytes(dicom(portrait[..., 1].copy(), PixelSpacing=[0.25, 0.25]))
    for name in ("a.tps", "a.jsonl"):
        assert run(f"find disc -o {name}") == (0, "", "")
        assert re.search(r'SCALE=0.25\b|"scale": 0.25', Path(name).read_text())
        Path(LEDGER_NAME).unlink()
        assert "1 kept" in run(f"find disc -o {name} --resume")[2]


def test_a_mistyped_input_leaves_the_list_of_crops_alone(run):
    run("crop photo.jpg -o out --size 32")
    before = Path("out/crops.jsonl").read_bytes()
    status, _, err = run("crop phtoo.jpg -o out --size 32")
    assert (status, Path("out/crops.jsonl").read_bytes()) == (1, before)
    assert "cannot read phtoo.jpg" in err


def test_show_without_draw_says_what_to_add(run):
    status, _, err = run("find photo.jpg --show eyes")
    assert status == 1
    assert "also give draw" in err
