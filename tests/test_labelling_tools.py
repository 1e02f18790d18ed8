"""The files of DeepLabCut, YOLO, LabelMe and CVAT as those tools write and need them."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

import lineament
from lineament import Dataset, DatasetError, LineamentError, Sample, Scheme

NAN = np.nan
MOUSE = Scheme("mouse", ("nose", "left", "right"), mirror_pairs=[(1, 2)], outline=[(1, 0, 2)])
POINTS = np.array([[10, 20], [30, 40], [15, 26.0]])
DLC = """scorer,,,Ann,Ann,Ann,Ann,Ann,Ann,Ann,Ann,Ann,Ann
individuals,,,m1,m1,m1,m1,m2,m2,m2,m2,single,single
bodyparts,,,nose,nose,tail,tail,nose,nose,tail,tail,corner,corner
coords,,,x,y,x,y,x,y,x,y,x,y
labeled-data,v1,img001.png,1.5,2.0,3.0,4.0,5.0,6.0,,,9.0,9.5
labeled-data,v1,img002.png,,,,,7.0,8.0,9.0,10.0,,
"""
ANALYSIS = """scorer,net,net,net,net,net,net
bodyparts,nose,nose,nose,tail,tail,tail
coords,x,y,likelihood,x,y,likelihood
0,1,2,0.5,3,4,1.0
1,5,6,0.25,-1,-1,-1
2,7,8,0.9,9,10,0.1
"""
YOLO = """path: /home/ann/datasets/mice
train: ../train/images
val: ../valid/images
test:
kpt_shape: [3, 3]
flip_idx: [0, 2, 1]
names: [rat, mouse]
"""
YOLO_LINE = "1 0.5 0.5 0.5 0.2 0.25 0.5 2 0.75 0.25 1 0 0 0\n"
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><meta><job><labels>
<label><name>mouse</name><type>skeleton</type><svg>&lt;line data-node-from="2" data-node-to="1"&gt;
&lt;/line&gt;&lt;circle data-node-id="1" data-label-name="nose"&gt;&lt;/circle&gt;
&lt;circle data-node-id="2" data-label-name="ear"&gt;&lt;/circle&gt;</svg></label>
<label><name>nose</name><type>points</type><parent>mouse</parent></label>
<label><name>ear</name><type>points</type><parent>mouse</parent></label>
<label><name>tail</name><type>points</type><parent>mouse</parent></label>
</labels></job></meta>
<image id="4" name="a.png" width="40" height="60">
  <box label="body" occluded="0" xtl="1.00" ytl="2.00" xbr="31.00" ybr="42.00" group_id="3"/>
  <skeleton label="mouse" source="manual" z_order="0" group_id="3">
    <points label="tail" outside="1" occluded="0" points="9.00,9.00"></points>
    <points label="ear" outside="0" occluded="1" points="3.00,4.00"></points>
    <points label="nose" outside="0" occluded="0" points="1.50,2.00"></points>
    <attribute name="sex">f</attribute>
  </skeleton>
</image>
</annotations>"""


def put(path, text=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if text is None:
        Image.new("L", (40, 60)).save(path, "PNG")
    else:
        path.write_text(text, "utf-8")
    return path


def labelme(*shapes, image="a.png", size=(40, 60)):
    keys = ("label", "points", "group_id", "flags")
    rows = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    for row in rows:
        row["shape_type"] = {1: "point", 2: "rectangle"}.get(len(row["points"]), "polygon")
    sides = {"imageWidth": size[0], "imageHeight": size[1]}
    return json.dumps({"flags": {}, "shapes": rows, "imagePath": image, "imageData": None} | sides)


@pytest.fixture
def mice(tmp_path):
    first, second, third = (put(tmp_path / "photos" / f"{name}.png") for name in "abc")
    hidden = Sample(first, POINTS, visibility=[1, 0, 1], box=(4, 6, 36, 48))
    partial = Sample(second, np.where([[0], [0], [1]], NAN, POINTS))
    return Dataset([hidden, partial, Sample(first, POINTS + 1), Sample(third, POINTS * NAN)], MOUSE)


@pytest.fixture
def project(tmp_path):
    for name in ("v1/img001", "v1/img002", "v2/img001"):
        put(tmp_path / "labeled-data" / f"{name}.png")
    put(tmp_path / "labeled-data/v1/CollectedData_Ann.csv", DLC)
    keys = (
        "Task: mice\nscorer: Ann\nbodyparts: MULTI!\nskeleton:\n- - nose\n  - tail\n- [nose, paw]\n"
    )
    put(tmp_path / "config.yaml", keys)
    return tmp_path


def test_a_deeplabcut_project_is_read_whole_with_its_skeleton(project):
    rows = "scorer,Ann,Ann\nbodyparts,tail,tail\ncoords,x,y\nlabeled-data\\v2\\img001.png,1,1\n"
    put(project / "labeled-data/v2/CollectedData_Ann.csv", rows)
    put(project / "labeled-data/v2/CollectedData_Bob.csv", rows)
    for path in (project, project / "config.yaml"):
        mice = lineament.read_dataset(path)
        assert (mice.scheme.name, mice.scheme.outline) == ("mice", ((0, 1),))
        assert [(s.image.parent.name, s.identifier) for s in mice] == [
            *(("v1", "m1"), ("v1", "m2"), ("v1", "m2"), ("v2", None))
        ]
        assert_allclose(mice.shapes[[1, 3]], [[[5, 6], [NAN, NAN]], [[NAN, NAN], [1, 1]]])
    with pytest.raises(LineamentError, match="over the input"):
        lineament.write_dataset(mice, project / "labeled-data/v2/CollectedData_Ann.csv", "dlc")


def test_pandas_reads_our_labels_as_deeplabcut_does_and_finds_the_same_table(project):
    pandas = pytest.importorskip("pandas")
    own = project / "labeled-data/v1/CollectedData_Ann.csv"
    copy = own.with_name("CollectedData_Bob.csv")
    lineament.write_dataset(lineament.read_dataset(own), copy, "dlc")
    before = pandas.read_csv(own, header=[0, 1, 2, 3], index_col=[0, 1, 2])
    after = pandas.read_csv(copy, header=[0, 1, 2, 3], index_col=0)
    assert after.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    assert list(after.index) == list(map("/".join, before.index))
    assert list(after["Bob"].columns) == list(before["Ann"].columns)
    assert_allclose(after.to_numpy(), before.to_numpy())


def test_an_analysis_is_tied_to_the_frames_that_were_extracted(project):
    path = put(project / "videos/v1DLC_resnet50_miceOct30shuffle1_100.csv", ANALYSIS)
    first, second = lineament.read_dataset(path)
    assert first.image == project / "labeled-data/v1/img001.png"
    assert_allclose(first.points, [[5, 6], [NAN, NAN]])
    assert (second.hidden.tolist(), second.predicted, second.confidence) == ([0, 1], {0, 1}, 0.5)
    every_frame = lineament.read_dataset(path, need_images=False)
    lineament.write_dataset(every_frame, project / "again.csv", "dlc-scored")
    rows = (project / "again.csv").read_text("utf-8").splitlines()
    assert rows[:3] == ANALYSIS.splitlines()[:3]
    assert rows[3:] == [
        "0,1.0,2.0,0.5,3.0,4.0,1",
        "1,5.0,6.0,0.25,,,",
        "2,7.0,8.0,0.9,9.0,10.0,0.1",
    ]


@pytest.fixture
def roboflow(tmp_path):
    for name in ("train/images/a", "train/images/empty", "valid/images/b"):
        put(tmp_path / f"{name}.png")
    put(tmp_path / "train/labels/a.txt", YOLO_LINE)
    put(tmp_path / "valid/labels/b.txt", "0 0.5 0.5 1 1 0.5 0.5 0.9 0.5 0.5 0.2 0 0 0.1 0.8 12\n")
    return put(tmp_path / "data.yaml", YOLO)


def test_a_yolo_data_set_is_read_whole_or_by_split(roboflow, caplog):
    for path in (roboflow, roboflow.parent):
        mice = lineament.read_dataset(path)
        assert [sample.image.stem for sample in mice] == ["a", "empty", "b"]
    assert "train and val" in caplog.text
    assert mice.scheme.mirror_pairs == ((1, 2),)
    assert_allclose(mice[0].points, [[10, 30], [30, 15], [NAN, NAN]])
    assert_allclose(mice[0].box, (10, 24, 30, 36))
    assert_allclose(mice[0].visibility, [1, 0, NAN])
    assert not mice[1].labelled
    (found,) = lineament.read_dataset(roboflow.parent / "valid")
    assert (found.confidence, found.identifier, found.predicted) == (0.8, "12", {0, 1})
    assert_allclose(found.visibility, [0.9, 0.2, NAN])


def test_yolo_keeps_its_classes_and_splits(roboflow, tmp_path):
    lineament.write_dataset(lineament.read_dataset(roboflow), out := tmp_path / "out", "yolo")
    keys = yaml.safe_load((out / "data.yaml").read_text("utf-8"))
    assert (keys["names"], keys["val"]) == ({0: "rat", 1: "mouse"}, "val.txt")
    assert (out / "val.txt").read_text("utf-8") == "./images/valid/b.png\n"
    assert (out / "labels/train/a.txt").read_text("utf-8") == YOLO_LINE


def test_yolo_finds_each_images_labels_by_ultralytics_rule(mice, tmp_path, caplog):
    outside = Sample(mice[1].image, POINTS + (15, 0))
    for _ in range(2):
        lineament.write_dataset(
            mice.with_samples([*mice, outside]), out := tmp_path / "out", "yolo"
        )
    assert "1 are written as missing" in caplog.text
    keys = yaml.safe_load((out / "data.yaml").read_text("utf-8"))
    assert (keys["kpt_shape"], keys["flip_idx"]) == ([3, 3], [0, 2, 1])
    assert keys["kpt_names"] == {0: ["nose", "left", "right"]}
    tables = []
    for line in (out / keys["train"]).read_text("utf-8").splitlines():
        assert (out / line).is_file()
        labels = out / line.replace("/images/", "/labels/").replace(".png", ".txt")
        tables.append(np.array(labels.read_text("utf-8").split(), float).reshape(-1, 14))
    assert list(map(len, tables)) == [2, 2, 0]
    assert_allclose(tables[0][0, :11], [0, 0.5, 0.45, 0.8, 0.7, 0.25, 1 / 3, 2, 0.75, 2 / 3, 1])
    assert tables[1][1, 8:11].tolist() == [0, 0, 0]


def test_yolo_is_never_written_over_a_users_own(mice, roboflow):
    with pytest.raises(DatasetError, match=r"data\.yaml is not Lineament's"):
        lineament.write_dataset(mice, roboflow.parent, "yolo")
    with pytest.raises(DatasetError, match="is a folder"):
        lineament.write_dataset(mice, roboflow.with_name("other.yaml"))
    assert roboflow.read_text("utf-8") == YOLO


def test_labelme_points_are_gathered_by_group_or_by_box(tmp_path):
    for name in "abc":
        put(tmp_path / f"{name}.png")
    put(tmp_path / "notes.json", '{"by": "Ann"}')
    grouped = [
        ("nose", [[1, 2]], 7),
        ("nose", [[5, 6]], 2),
        ("ear", [[3, 4]], 7, {"Occluded": True}),
    ]
    put(tmp_path / "a.json", labelme(*grouped, image="C:\\old\\a.png"))
    boxes = [("mouse", [[9, 9], [0, 0]]), ("mouse", [[20, 20], [30, 30]])]
    put(tmp_path / "b.json", labelme(("ear", [[25, 26]]), ("ear", [[5, 6]]), *boxes, image="b.png"))
    # A copy of another's file, with labels that were made at half the size.
    put(tmp_path / "c.json", labelme(("nose", [[4.5, 9.5]]), size=(20, 30)))
    mice = lineament.read_dataset(tmp_path)
    assert mice.scheme.points == ("nose", "ear")
    assert [sample.image.stem for sample in mice] == list("aabbc")
    assert_allclose(mice.shapes[:, 0], [[1, 2], [5, 6], [NAN, NAN], [NAN, NAN], [9.5, 19.5]])
    assert_allclose(mice.shapes[2:4, 1], [[5, 6], [25, 26]])
    assert (mice[0].hidden.tolist(), mice[2].box) == ([False, True], (0, 0, 9, 9))
    assert len(lineament.read_dataset(tmp_path / "a.json")) == 2


def test_labelme_keeps_other_shapes_and_heeds_later_corrections(tmp_path):
    put(tmp_path / "a.png")
    outline = ("cage", [[0, 0], [9, 0], [9, 9]], 1)
    mice = lineament.read_dataset(put(tmp_path / "a.json", labelme(("nose", [[1, 2]]), outline)))
    mice = mice.with_samples([replace(mice[0], visibility=[0.25])])
    lineament.write_dataset(mice, tmp_path / "out", "labelme")
    document = json.loads((file := tmp_path / "out/a.json").read_bytes())
    nose, cage = document["shapes"]
    assert (document["imagePath"], document["imageData"]) == ("../a.png", None)
    assert (cage["points"], nose["group_id"], nose["flags"]) == (outline[1], 2, {"occluded": True})
    nose["flags"]["occluded"] = False
    assert lineament.read_dataset(put(file, json.dumps(document)))[0].visibility == [1]
    with pytest.raises(LineamentError, match="over the input"):
        lineament.write_dataset(replace(mice, sources=()), tmp_path, "labelme")


def test_cvat_skeletons_are_read_and_written_back_with_all_else(tmp_path):
    put(tmp_path / "images/a.png")
    mice = lineament.read_dataset(put(tmp_path / "annotations.xml", CVAT))
    assert (mice.scheme.points, mice.scheme.outline) == (("nose", "ear", "tail"), ((1, 0),))
    assert_allclose(mice.shapes, [[[1.5, 2], [3, 4], [NAN, NAN]]])
    assert (mice[0].hidden.tolist(), mice[0].box) == ([False, True, False], (1, 2, 31, 42))
    lineament.write_dataset(mice, tmp_path / "again.xml", "cvat")
    (image,) = ElementTree.parse(tmp_path / "again.xml").iter("image")
    skeleton, box = image
    assert (image.get("id"), skeleton.get("group_id"), box.get("group_id")) == ("4", "3", "3")
    assert skeleton.findtext("attribute[@name='sex']") == "f"
    states = [
        (p.get("label"), p.get("outside"), p.get("occluded")) for p in skeleton.iter("points")
    ]
    assert states == [("nose", "0", "0"), ("ear", "0", "1"), ("tail", "1", "0")]


def test_cvat_has_each_image_once_and_keeps_the_outline(mice, tmp_path):
    lineament.write_dataset(mice, path := tmp_path / "photos/mice.xml", "cvat")
    images = ElementTree.parse(path).iter("image")
    assert [(i.get("name"), len(i)) for i in images] == [("a.png", 2), ("b.png", 1), ("c.png", 0)]
    assert lineament.read_dataset(path).scheme.outline == ((1, 0), (0, 2))


def cvat(*shapes):
    points = "".join(f'<points label="{s[0]}" points="{s[1]}" group_id="{s[2]}"/>' for s in shapes)
    return f'<annotations><image name="a.png">{points}</image></annotations>'


@pytest.mark.parametrize(
    ("shapes", "names", "points"),
    [
        (
            [("wing", "1,2;3,4", 0), ("wing", "5,6;7,8", 0)],
            ("0", "1"),
            [[1, 2, 3, 4], [5, 6, 7, 8]],
        ),
        (
            [("a", "1,2", 1), ("a", "5,6", 2), ("b", "3,4", 1)],
            ("a", "b"),
            [[1, 2, 3, 4], [5, 6, NAN, NAN]],
        ),
        (
            [("eye", "1,2;3,4", 0), ("tip", "5,6", 0)],
            ("eye_0", "eye_1", "tip"),
            [[1, 2, 3, 4, 5, 6]],
        ),
    ],
)
def test_cvats_loose_points(tmp_path, shapes, names, points):
    put(tmp_path / "a.png")
    dataset = lineament.read_dataset(put(tmp_path / "a.xml", cvat(*shapes)))
    assert dataset.scheme.points == names
    assert_allclose(dataset.shapes.reshape(len(points), -1), points)


def test_a_cvat_track_gives_a_sample_a_frame(tmp_path):
    frames = "".join(
        f'<skeleton frame="{n}" keyframe="{1 - n % 2}"><points label="nose" outside="{n // 2}" '
        f'occluded="0" points="{n},5"/></skeleton>'
        for n in range(3)
    )
    for number in range(3):
        put(tmp_path / f"images/frame_{number:06}.PNG")
    text = f'<annotations><track id="8" label="mouse">{frames}</track></annotations>'
    key, between = lineament.read_dataset(put(tmp_path / "a.xml", text)).labelled
    assert (key.identifier, key.predicted, between.predicted) == ("8", set(), {0})
    assert (between.image.name, between.points.tolist()) == ("frame_000001.PNG", [[1, 5]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", labelme(("dot", [[1, 2]]), ("dot", [[3, 4]])), "two points are called 'dot'"),
        ("a.json", labelme(("dot", [[1, 2]]), size=(60, 60)), "the file says 60x60"),
        ("a.json", labelme(("ear", [[1, 2]], 1), ("Ear ", [[3, 4]], 2)), "spelt both 'ear'"),
        ("a.json", '{"shapes": []}', "'imagePath' is missing"),
        ("a.xml", cvat(("wing", "1,2;3,4", 0), ("wing", "5,6", 0)), "which point is which"),
        ("a.xml", CVAT.replace("<annotations>", "<!DOCTYPE a><annotations>"), "DOCTYPE"),
        ("a.csv", DLC.replace("tail,tail", "nose,nose"), "a name of its own"),
        ("a.csv", "image,a_x,a_y,a_visibility\na.png,1,2,2", "COCO's flags"),
        ("data.yaml", YOLO.replace("[0, 2, 1]", "[1, 2, 0]"), "flip_idx must swap pairs"),
        (
            "data.yaml",
            YOLO.replace("[3, 3]", "[2, 3]").replace("0, 2, 1", ""),
            "expected 11 numbers",
        ),
        ("data.yaml", YOLO.replace("kpt_shape", "nc"), "neither YOLO pose's kpt_shape"),
        ("data.yaml", YOLO.replace("../train/images", "gone"), "found no gone"),
        ("data.yaml", "a: [", "as YAML"),
        ("a.txt", YOLO_LINE, "data.yaml"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(roboflow, name, text, cause):
    put(roboflow.with_name("a.png"))
    with pytest.raises(DatasetError, match=cause):
        lineament.read_dataset(put(roboflow.with_name(name), text))


SAMPLES = {
    "a.csv": DLC.replace("labeled-data,v1,", ",,").replace("img001", "a").replace("img002", "a"),
    "aDLC.csv": ANALYSIS,
    "a.xml": CVAT,
    "a.json": labelme(("nose", [[1, 2]], 1, {"occluded": True}), ("mouse", [[0, 0], [9, 9]], 1)),
    "data.yaml": YOLO.replace("../train/images", "."),
    "a.txt": YOLO_LINE,
}
PIECES = [
    "",
    ",",
    "\n",
    "-1",
    "1e999",
    "nan",
    "null",
    "[",
    "[]",
    "{}",
    '"',
    "<",
    "x",
    ":",
    " ",
    "²",
]


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=40)
@given(st.floats(0, 1), st.integers(0, 6), st.sampled_from(PIECES))
def test_a_damaged_file_is_read_or_refused_by_name(name, place, length, piece):
    with tempfile.TemporaryDirectory() as home:
        top = Path(home)
        put(top / "a.png")
        put(top / "data.yaml", SAMPLES["data.yaml"])
        at = int(place * len(text := SAMPLES[name]))
        path = put(top / name, text[:at] + piece + text[at + length :])
        try:
            dataset = lineament.read_dataset(top if name == "a.txt" else path, need_images=False)
        except LineamentError as error:
            assert top.name in str(error)
        else:
            assert not np.isinf(dataset.shapes).any()


def test_an_emptied_labelme_file_is_named(tmp_path, caplog):
    samples = [lineament.Sample(tmp_path / f"{name}.png", [[1, 2], [3, 4]]) for name in "ab"]
    for sample in samples:
        Image.new("L", (8, 8)).save(sample.image)
    dataset = lineament.Dataset(samples, lineament.Scheme.numbered(2))
    lineament.write_dataset(dataset, tmp_path, "labelme")
    (tmp_path / "b.json").write_text("")
    assert len(lineament.read_dataset(tmp_path)) == 1
    assert "b.json, which is empty" in caplog.text


def test_results_never_replace_a_deeplabcut_projects_labels(tmp_path, portrait):
    labels = tmp_path / "CollectedData_Ann.csv"
    put(labels, DLC)
    before = labels.read_bytes()
    Image.fromarray(portrait).save(tmp_path / "a.png")
    for job in (lineament.find_to_file, lineament.track_to_file):
        with pytest.raises(lineament.LineamentError, match="DeepLabCut project's labels"):
            job(tmp_path / "a.png", labels)
    assert labels.read_bytes() == before
