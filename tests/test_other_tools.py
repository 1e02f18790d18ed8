"""Files as other tools really write them, and ours as those tools really read them."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from test_round_trips import POINTS, THREE, blank

import lineament
from lineament import Dataset, DatasetError, Sample, Scheme

NA = [np.nan, np.nan]
PTS = "version: 1\nn_points: 1\n{\n10 20\n}\n"


@pytest.fixture
def read(tmp_path):
    """From a file beside `a.png` and `b.png`, which are 100 by 80."""
    blank(tmp_path / "a.png", (100, 80))
    blank(tmp_path / "b.png", (100, 80))

    def read(name, text, *scheme, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return lineament.read_dataset(tmp_path / name, *scheme, **options)

    return read


def written(samples, path, format=None, scheme=THREE):
    lineament.write_dataset(Dataset(samples, scheme), path, format)
    return path.read_text(encoding="utf-8")


def coco(annotation=(), image=(), category=()):
    first = {"id": 1, "image_id": 7, "category_id": 1, "keypoints": [45, 20, 2, 30, 30, 2]}
    return {
        "images": [{"id": 7, "file_name": "a.png", "width": 100, "height": 80, **dict(image)}],
        "annotations": [first | dict(annotation)],
        "categories": [{"id": 1, "name": "fin", "keypoints": ["a", "b"], **dict(category)}],
    }


# dlib


def test_dlib_reads_our_xml_on_the_pixels_that_it_loads(tmp_path):
    dlib = pytest.importorskip("dlib")
    stored = np.zeros((60, 90), np.uint8)
    stored[8:16, 64:72] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(stored).save(tmp_path / "it's é.jpg", exif=exif)
    spot = np.argwhere(lineament.read_image(tmp_path / "it's é.jpg", grey=True) > 128)[28, ::-1]
    samples = [
        Sample(tmp_path / "it's é.jpg", [spot, (1, 2), (50, 3)], identifier="a<b", confidence=0.5),
        Sample(blank(tmp_path / "none.png"), POINTS * np.nan),
        Sample(blank(tmp_path / "later.png"), POINTS * np.nan, identifier="2"),
    ]
    written(samples, tmp_path / "a.xml", scheme=Scheme("fin", ("spot", "base", "tip")))
    load = dlib.image_dataset_metadata.load_image_dataset_metadata
    turned, none, later = load(str(tmp_path / "a.xml")).images
    (box,) = turned.boxes
    assert sorted(box.parts) == ["00:spot", "01:base", "02:tip"]
    pixels = dlib.load_grayscale_image(str(tmp_path / turned.filename))
    assert pixels[box.parts["00:spot"].y, box.parts["00:spot"].x] > 200
    assert box.label == "a<b"
    assert all(box.rect.contains(box.parts[name]) for name in box.parts)
    assert (len(none.boxes), [one.ignore for one in later.boxes]) == (0, [True])


def test_we_read_what_dlib_saves(tmp_path):
    metadata = pytest.importorskip("dlib").image_dataset_metadata
    sample = Sample(blank(tmp_path / "a.jpg", (51, 71), 8), POINTS, identifier="Zoë")
    written([sample], tmp_path / "ours.xml", scheme=Scheme("fin", ("c", "a", "b")))
    theirs = metadata.load_image_dataset_metadata(str(tmp_path / "ours.xml"))
    theirs.images[0].filename = sample.image.rename(tmp_path / "é & b.jpg").name
    metadata.save_image_dataset_metadata(theirs, str(tmp_path / "theirs.xml"))
    again = lineament.read_dataset(tmp_path / "theirs.xml")
    assert (again[0].image.name, again[0].identifier) == ("é & b.jpg", "Zoë")
    assert (again.scheme.points, again.shapes.tolist()) == (("c", "a", "b"), [POINTS.tolist()])


def test_dlib_takes_a_file_name_as_it_is_written(tmp_path):
    with pytest.raises(DatasetError, match="dlib does not undo"):
        written([Sample(blank(tmp_path / "a&b.png"), POINTS)], tmp_path / "a.xml")


@pytest.mark.parametrize("encoding", ["ISO-8859-1", "windows-1252", "UTF-16", "UTF-8"])
def test_xml_is_in_the_encoding_that_it_declares(read, encoding):
    box = "<box top='1' left='1' width='9' height='9'><part name='é' x='3' y='4'/></box>"
    images = f"<images><image file='a.png'>{box}</image></images>"
    text = f"<?xml version='1.0' encoding='{encoding}'?><dataset>{images}</dataset>"
    assert read("a.xml", text.encode(encoding)).scheme.points == ("é",)


# COCO


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools_scores_our_results_against_our_labels(tmp_path):
    pytest.importorskip("pycocotools")
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    samples = [
        Sample(blank(tmp_path / f"{name}.png"), POINTS + 3 * n) for n, name in enumerate("ab")
    ]
    written([*samples, Sample(blank(tmp_path / "c.png"), POINTS * np.nan)], tmp_path / "truth.json")
    labels = lineament.read_dataset(tmp_path / "truth.json")
    truth = COCO(str(tmp_path / "truth.json"))
    assert [image["file_name"] for image in truth.imgs.values()] == ["a.png", "b.png", "c.png"]

    def precision(shift):
        found = [replace(s, points=s.points + shift, confidence=0.9) for s in labels[::-1]]
        lineament.write_dataset(labels.with_samples(found), tmp_path / "found.json", "coco-results")
        scoring = COCOeval(truth, truth.loadRes(str(tmp_path / "found.json")), "keypoints")
        scoring.params.kpt_oks_sigmas = np.full(3, 0.05)
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
        return scoring.stats[0]

    assert (precision(0), precision(9)) == pytest.approx((1, 0))


def test_others_results_are_found_by_the_ids_of_their_images(read, tmp_path):
    results = json.dumps(
        [{"image_id": 139, "category_id": 1, "keypoints": [1, 2, 1], "score": 0.25}]
    )
    with pytest.raises(DatasetError, match="COCO results, which has the id 139"):
        read("a.json", results)
    blank(tmp_path / "000000000139.jpg")
    (sample,) = read("a.json", results)
    assert (sample.points.tolist(), sample.confidence, sample.predicted) == ([[1, 2]], 0.25, {0})


def test_a_crowd_is_no_sample_and_is_written_back(read, tmp_path):
    document = coco()
    crowd = document["annotations"][0] | {"id": 2, "iscrowd": 1, "keypoints": [0] * 6}
    document["annotations"].append(crowd | {"bbox": [0, 0, 90, 70]})
    dataset = read("a.json", json.dumps(document))
    assert len(dataset) == 1
    lineament.write_dataset(dataset, tmp_path / "b.json")
    assert json.loads((tmp_path / "b.json").read_bytes())["annotations"][1]["iscrowd"] == 1


def test_a_crowd_goes_with_its_image(read, tmp_path):
    document = coco()
    document["images"].append({"id": 8, "file_name": "b.png"})
    document["annotations"].append({"id": 2, "image_id": 8, "iscrowd": 1})
    dataset = read("a.json", json.dumps(document))
    (first,) = dataset.where(lambda sample: sample.labelled)
    new = Sample(tmp_path / "c.png", first.points)  # It takes the id that b.png had.
    lineament.write_dataset(dataset.with_samples([first, new]), tmp_path / "b.json")
    annotations = json.loads((tmp_path / "b.json").read_bytes())["annotations"]
    assert [(one["image_id"], one["iscrowd"]) for one in annotations] == [(7, 0), (8, 0)]


def test_a_new_object_gets_the_category_that_has_its_points(read, tmp_path):
    document = coco({"category_id": 5}, category={"id": 5})
    document["categories"].insert(0, {"id": 1, "name": "tail", "keypoints": ["x", "y"]})
    dataset = read("a.json", json.dumps(document))
    new = Sample(blank(tmp_path / "c.png"), dataset[0].points)
    lineament.write_dataset(dataset.with_samples([*dataset, new]), tmp_path / "b.json")
    assert len(lineament.read_dataset(tmp_path / "b.json")) == 2
    annotations = json.loads((tmp_path / "b.json").read_bytes())["annotations"]
    assert [one["category_id"] for one in annotations] == [5, 5]


def test_cocos_numbers_may_be_text(read):
    document = coco({"iscrowd": "0", "keypoints": list("122342")}, category={"skeleton": ["12"]})
    dataset = read("a.json", json.dumps(document))
    assert (dataset.shapes.tolist(), dataset.scheme.outline) == ([[[1, 2], [3, 4]]], ((0, 1),))


def test_a_bone_that_names_no_point_is_left_out(read):
    document = coco(category={"skeleton": [[1, 2], [7, 8], [0, 1]]})
    assert read("a.json", json.dumps(document)).scheme.outline == ((0, 1),)


def test_whole_body_faces_are_read_as_ibug68(read):
    face = {"face_kpts": [v for x in range(68) for v in (x, 9, 1)], "face_box": [1, 2, 3, 4]}
    (sample,) = read("a.json", json.dumps(coco(face)), "ibug68")
    assert (sample.points[:, 0].tolist(), sample.box) == (list(range(68)), (1, 2, 4, 6))


def test_two_coco_files_joined_keep_their_images_apart(read, tmp_path):
    one = read("a.json", json.dumps(coco()))
    two = read("b.json", json.dumps(coco(image={"file_name": "b.png"})))
    lineament.write_dataset(one.with_samples([*one, *two]), tmp_path / "both.json")
    again = lineament.read_dataset(tmp_path / "both.json")
    assert [sample.image.name for sample in again] == ["a.png", "b.png"]


@pytest.mark.parametrize("chunk", [1, 7, 100])
def test_json_is_the_same_however_it_is_cut(read, monkeypatch, chunk):
    monkeypatch.setattr("lineament.datasets.json_stream._CHUNK", chunk)
    document = {"year": 123456.5, "note": "a" * 300} | coco()
    dataset = read("a.json", json.dumps(document, indent=1))
    assert dataset.shapes.tolist() == [[[45, 20], [30, 30]]]
    assert dataset.extras["coco"][0]["year"] == 123456.5


# geomorph and tpsDig


def test_geomorph_gets_na_and_a_full_record_where_tpsdig_gets_minus_one_and_none(tmp_path):
    """readland.tps takes -1 -1 for a point unless negNA=TRUE, and stops at LM=0."""
    image = blank(tmp_path / "a.png")
    samples = [Sample(image, [(1, 2), NA, (-1, 61)]), Sample(image, [NA] * 3)]
    names = "IMAGE=a.png\nID=a\n"
    assert written(samples, tmp_path / "a.tps") == (
        f"LM=3\n1 58\nNA NA\n-0.999999 -1\n{names}LM=3\nNA NA\nNA NA\nNA NA\n{names}"
    )
    assert written(samples, tmp_path / "a.tps", "tpsdig") == (
        f"LM=3\n1 58\n-1 -1\n-0.999999 -1\n{names}LM=0\n{names}"
    )


@pytest.mark.parametrize("stem", ["a", "VALID_1", "IMAGE_1"])
def test_geomorph_takes_the_first_line_that_has_a_key_anywhere_in_it(tmp_path, stem):
    sample = Sample(blank(tmp_path / f"{stem}.png"), POINTS, scale=2)
    lines = written([sample], tmp_path / "a.tps").split()
    first = {key: next(line for line in lines if key in line) for key in ("ID", "IMAGE", "SCALE")}
    assert first == {"ID": f"ID={stem}", "IMAGE": f"IMAGE={stem}.png", "SCALE": "SCALE=2"}


@pytest.mark.parametrize("stem", ["SCALE_1", "film=2"])
def test_a_name_that_geomorph_takes_for_a_key_is_refused(tmp_path, stem):
    samples = [Sample(blank(tmp_path / f"{stem}.png"), POINTS)]
    with pytest.raises(DatasetError, match="geomorph takes for a keyword"):
        written(samples, tmp_path / "a.tps")
    assert stem in written(samples, tmp_path / "a.tps", "tpsdig")


def test_geomorphs_zeros_are_specimens_yet_to_be_done(read):
    done, waiting = read("a.tps", "LM=2\n0 0\n3 4\nID=a.png\n\nLM=2\n0 0\n0 0\nID=b.png\n")
    assert (done.points.tolist(), waiting.labelled) == ([[0, 80], [3, 76]], False)


def test_a_path_in_a_windows_code_page_does_not_stop_a_file(read):
    text = "LM=1\r\n10 20\r\nIMAGE=C:\\Users\\Zoë\\a.png\r\nID=0\r\n"
    assert read("a.tps", text.encode("cp1252")).shapes.tolist() == [[[10, 60]]]
    with pytest.raises(DatasetError, match="save the file as UTF-8"):
        read("a.tps", text.replace("a.png", "é.png").encode("cp1252"))
    with pytest.raises(DatasetError, match="save it as UTF-8"):
        read("a.tps", text.encode("utf-16"))


@pytest.mark.parametrize("ending", [".csv", ".jsonl"])
def test_tps_converts_without_its_images_and_says_that_y_is_up(run, tmp_path, ending):
    text = "LM=2\n10 20\n30 40\nIMAGE=a.png\nID=1\nLM=2\n11 21\n31 41\nIMAGE=b.png\nID=2\n"
    (tmp_path / "in.tps").write_bytes(text.encode())
    blank(tmp_path / "b.png", (100, 80))
    assert run(f"convert in.tps out{ending}")[0] == 0
    table = (tmp_path / f"out{ending}").read_text(encoding="utf-8")
    assert len(re.findall(r"\bup\b", table)) == 2
    assert re.findall(r"(\d+)\.0", table) == ["10", "20", "30", "40", "11", "21", "31", "41"]
    assert run(f"convert out{ending} back.tps")[0] == 0
    assert (tmp_path / "back.tps").read_text(encoding="utf-8") == text
    status, _, said = run("convert in.tps out.xml")
    assert status
    assert "a.png is not there to give its height" in said
    blank(tmp_path / "a.png", (100, 80))
    assert_array_equal(*(lineament.read_dataset(n).shapes for n in ("in.tps", f"out{ending}")))


# Stasm


@pytest.mark.parametrize(("format", "heading"), [("shape", "00000008 a"), ("ss", '"0004 a"')])
def test_stasm_needs_directories_and_then_bare_names(tmp_path, format, heading):
    samples = [
        Sample(blank(tmp_path / "one" / "a.png"), POINTS, frozenset({"beard"})),
        Sample(blank(tmp_path / "two" / "b.png"), POINTS),
    ]
    lines = [line for line in written(samples, tmp_path / "a.shape", format).split("\n") if line]
    assert lines[:4] == [format, "Directories one;two", heading, "{ 3 2"]


def test_stasm_would_take_the_first_image_of_a_name(tmp_path):
    samples = [Sample(blank(tmp_path / name), POINTS) for name in ("one/a.png", "two/b.png")]
    blank(tmp_path / "one" / "b.jpg")
    with pytest.raises(DatasetError, match=r"only the bare name to tell it from .*b\.jpg"):
        written(samples, tmp_path / "a.shape")


def test_stasm_takes_a_point_within_a_tenth_of_the_origin_for_missing(tmp_path):
    sample = Sample(blank(tmp_path / "a.png"), [(0, 0), NA, (0, 5)])
    assert written([sample], tmp_path / "a.shape").endswith("0.1 0\n0 0\n0 5\n}\n")


@pytest.mark.parametrize(
    ("version", "bits"),
    [("ss", [0x1, 0x2, 0x4, 0x8, 0x10, 0x20]), ("shape", [0x100, 0x4, 0x8, 0x10, 0x400, 0x800])],
)
def test_each_version_of_stasm_has_its_own_tag_bits(read, version, bits):
    text = "".join(f'"{bit:04x} a"\n{{ 1 2\n1 1\n}}\n' for bit in bits)
    tags = ["bad_image", "glasses", "beard", "moustache", "obscured", "bad_eye"]
    assert [s.tags for s in read("a.shape", f"{version}\n{text}")] == [{tag} for tag in tags]


def test_stasm_3s_other_bits_spoil_nothing_and_are_kept(read, tmp_path):
    """0x100 is a synthesised point, and 0x200 a face that Viola-Jones missed."""
    dataset = read("a.shape", 'ss\nDirectories .\n"0300 a"\n{ 3 2\n1 1\n2 2\n3 3\n}\n')
    assert not dataset[0].tags
    assert '"0300 a"' in written(dataset, tmp_path / "b.shape", "ss")


def test_an_ss_file_from_release_0_3_keeps_its_tags(read):
    assert read("a.shape", 'ss a.shape\n\n"0008 a.png"\n{ 1 2\n1 1\n}\n')[0].tags == {"beard"}


def test_stasm_3_halves_an_odd_size_in_whole_numbers(read, tmp_path):
    blank(tmp_path / "odd.png", (101, 81))
    assert read("a.shape", 'ss\n"0000 odd"\n{ 1 2\n1 1\n}\n').shapes.tolist() == [[[51, 38]]]


@pytest.mark.parametrize(
    "record", ["81000000 a\n{ 1 4 50 40 30 30\n}", "80000000 a\n{ 1 4 1 2 3 4}"]
)
def test_a_detectors_numbers_are_on_the_line_of_their_count(read, record):
    dataset = read("a.shape", f"shape\n{record}\n00000000 a\n{{ 1 2\n10 20\n}}\n{record}\n")
    assert dataset.shapes.tolist() == [[[10, 20]]]


@pytest.mark.parametrize(
    ("file", "text", "image"),
    [
        ("landmarks/a.shape", "shape\nDirectories E:/gone\n0000 a\n{ 1 2\n9 19\n}", "jpg/a.jpg"),
        ("points/a.pts", PTS, "images/A.JPG"),
        ("annot/a.pts", PTS, "a.png"),
    ],
)
def test_images_in_a_folder_beside_the_labels_are_found(tmp_path, file, text, image):
    blank(tmp_path / image)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_bytes(text.encode())
    (sample,) = lineament.read_dataset(tmp_path if text == PTS else tmp_path / file)
    assert (sample.image, sample.points.tolist()) == ((tmp_path / image).resolve(), [[9, 19]])


# Tables


def test_ml_morphs_table_has_y_up_as_its_tps_has(read, caplog):
    table = "id,X1,Y1,X2,Y2\na.png,10,20,30,40\n"
    assert read("a.csv", table).shapes.tolist() == [[[10, 60], [30, 40]]]
    assert "--coordinates y-down" in caplog.text
    assert read("a.csv", table, coordinates="y-down").shapes[0, 0, 1] == 20
    assert read("a.csv", table.lower()).shapes[0, 0, 1] == 20
    assert "--coordinates y-up" in caplog.text


def test_ml_morphs_predictions_have_y_down_and_a_box(read):
    header = "id,box_id,box_top,box_left,box_width,box_height,X0,Y0"
    (sample,) = read("a.csv", f"{header}\na.png,2_1_30_40,2,1,30,40,10,20\n")
    assert (sample.points.tolist(), sample.box) == ([[10, 20]], (1, 2, 31, 42))


@pytest.mark.parametrize(
    "text",
    [
        "NAME_ID,P1X,P1Y,P2X,P2Y\na.png,10,20,30,40",
        "image_id,eye_x,eye_y,ear_x,ear_y\na.png,10,20,30,40",
        '"","1.X","1.Y","2.X","2.Y"\n"a.png",10,20,30,40',
        '"","File Name","1.X","1.Y","2.X","2.Y"\n"1","a.png",10,20,30,40',
        "image,box_x,box_y,box_w,box_h,x0,y0,x1,y1\na.png,5,5,60,60,10,20,30,40",
        "image,face_x,face_y,face_width,face_height,x0,y0,x1,y1\na.png,5,5,60,60,10,20,30,40",
        "image,x1,y1,x2,y2,a_x,a_y,b_x,b_y,c_x,c_y\na.png,5,5,60,60,10,20,30,40,,",
        "image,x1,y1,z1,x2,y2,z2\na.png,10,20,0,30,40,0",
        "image,point,x,y\na.png,1,10,20\nb.png,1,1,1\na.png,2,30,40\nb.png,2,2,2",
        "scorer,me,me,me,me\nbodyparts,nose,nose,ear,ear\ncoords,x,y,x,y\nd/clip/a.png,10,20,30,40",
        "scorer,,,me,me,me,me\nbodyparts,,,n,n,e,e\ncoords,,,x,y,x,y\nd,clip,a.png,10,20,30,40",
    ],
)
def test_tables_as_other_tools_head_them(read, text):
    points = read("a.csv", text)[0].points
    assert points[~np.isnan(points[:, 0])].tolist() == [[10, 20], [30, 40]]


def test_deeplabcuts_individuals_are_samples(read):
    rows = "individuals,m1,m1,m2,m2\nbodyparts,nose,nose,nose,nose\ncoords,x,y,x,y\na.png,1,2,3,4"
    dataset = read("a.csv", f"scorer,me,me,me,me\n{rows}")
    assert [(s.identifier, s.points.tolist()) for s in dataset] == [
        ("m1", [[1, 2]]),
        ("m2", [[3, 4]]),
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "id,x1,y1,z1\na,1,2,3", "3D landmarks"),
        ("a.csv", "id,point,x,y,z\na,1,1,2,3", "3D landmarks"),
        ("a.csv", "scorer,a,a,a\nbodyparts,n,n,n\ncoords,x,y,likelihood\n0,1,2,1", "DeepLabCut"),
        ("a.json", '[{"id": 1, "data": {}, "annotations": []}]', "a Label Studio file"),
        ("a.json", '{"a.png12": {"filename": "a.png", "regions": []}}', "VGG Image Annotator"),
        ("a.json", "[[1, 2]]", "neither COCO's nor Lineament's"),
        ("a.json", '{"images": [3]}', "not of the sort that COCO has"),
        ("a.xml", "<annotation><object/></annotation>", "a Pascal VOC file"),
        ("a.nts", "1 2 6 0", "NTSYS's"),
    ],
)
def test_a_format_that_is_not_ours_is_named(read, name, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read(name, text)
