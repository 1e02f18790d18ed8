"""The labelling page, in Chromium: each mistake that a user can make, and the way back."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image
from synthetic import LEAF, distance, leaves

import lineament

pytest.importorskip("starlette")
playwright = pytest.importorskip("playwright.sync_api")
from annotator_rig import Annotator, Tab, tps_record, write_images  # noqa: E402

LEAVES = leaves(6, seed=3)
HOSTILE = "4 <img src=x onerror=alert(1)>.png"
A_CLICK = 0.3  # px of the image. The browser rounds a click to a pixel of the screen.


@pytest.fixture(scope="module")
def context():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        context = browser.new_context(viewport={"width": 1366, "height": 650})
        context.set_default_timeout(60_000)
        yield context
        browser.close()


@pytest.fixture
def folder(tmp_path):
    return write_images(tmp_path / "leaves", LEAVES[:4])


@pytest.fixture
def study(folder):
    """Images 0 and 1 are labelled, 2 is listed with no labels, and 3 is not in the file."""
    records = [tps_record(f"{n}.png", LEAVES[n].points, scale=0.5) for n in (0, 1)]
    (folder / "study.tps").write_text("".join([*records, tps_record("2.png", scale=0.5)]))
    return folder / "study.tps"


class Desk:
    """Starts annotators and opens tabs on them."""

    def __init__(self, context):
        self.context = context
        self.annotators = []
        self.tabs = []

    def start(self, path, scheme=None, model=None):
        self.annotator = Annotator(path, scheme, model)
        self.annotators.append(self.annotator)
        return self.tab()

    def tab(self, url=None, **options):
        self.tabs.append(Tab(self.context, url or self.annotator.url, **options))
        return self.tabs[-1]

    def restart(self, tab, meanwhile=lambda: None):
        self.annotator.stop()
        meanwhile()
        self.annotator.start()
        tab.go(self.annotator.url)


@pytest.fixture
def desk(context):
    desk = Desk(context)
    yield desk
    for tab in desk.tabs:
        tab.page.close()
    for annotator in desk.annotators:
        annotator.stop()
    assert [fault for tab in desk.tabs for fault in tab.faults] == []


def names(dataset):
    return [sample.image.name for sample in dataset.labelled]


def test_the_command_labels_a_folder_from_nothing_and_learns(desk, folder):
    (folder / "3.png").rename(folder / HOSTILE)
    command = [sys.executable, "-m", "lineament", "annotate", str(folder), "--no-pretrained"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            tab = desk.tab(process.stdout.readline().strip(), polling=True)
            tab.click(*LEAVES[0].points)
            tab.page.locator("#points input").first.fill("<b>tip</b>")
            tab.page.locator("#points input").first.blur()
            assert "7 landmarks so far" in tab.text("#message")
            tab.measure("2,5")
            tab.press("Enter")
            assert "Once an image is accepted" not in tab.text("#message")
            tab.page.wait_for_selector("#points .proposed")

            truth = LEAVES[1].points
            proposed = tab.points
            assert (tab.name, distance(proposed, truth) < 5) == ("1.png", True)
            tab.drag(2, truth[2] + 6)
            assert distance(tab.points[2], truth[2] + 6) < 2 * A_CLICK
            assert distance(tab.points[3:], proposed[3:]) > 0
            tab.press("Control+z")
            assert_array_equal(tab.points, proposed)
            tab.press("Control+Shift+z", "u")
            assert distance(tab.points[2], truth[2]) < 4
            tab.press("+", "]", "ArrowLeft", "]", "m", "Enter")
            exported = tab.export("tps")
            assert tab.text("#points li:first-child span") == "<b>tip</b>"
            assert HOSTILE in tab.text("#images")
            assert tab.page.locator("#points span b, body img").count() == 0
        finally:
            process.terminate()

    first, second = exported
    assert distance(first.points, LEAVES[0].points) < A_CLICK
    assert (first.predicted, second.predicted) == (set(), {0, 1, 2, 5, 6})
    assert np.isnan(second.points[4]).all()
    assert [sample.scale for sample in exported] == pytest.approx([0.025] * 2, rel=0.005)
    assert_allclose(lineament.read_dataset(folder).shapes, exported.shapes)


def test_a_click_that_defines_no_landmark_is_warned_of(desk, folder):
    tab = desk.start(folder)
    # However slow the machine, each click comes soon enough to be taken for a double click.
    tab.page.evaluate("void Object.defineProperty(Event.prototype, 'timeStamp', { value: 0 })")
    first, second = LEAVES[0].points[:2]
    tab.click(first, second, first + 0.5)
    assert tab.text("#message.error").startswith("No landmark was added: that chose point 1.")
    tab.page.get_by_role("button", name="Add a landmark").click()
    tab.settle()
    tab.click(first + 0.5)
    assert distance(tab.points, np.array([first, second, first + 0.5])) < 2 * A_CLICK


def test_labels_follow_a_renamed_image_and_not_its_name(desk, folder, leaf_model):
    tab = desk.start(folder, model=leaf_model)
    accepted = tab.points
    tab.press("Enter")

    def rename():
        (folder / "0.png").rename(folder / "z.png")
        (folder / "3.png").rename(folder / "0.png")

    desk.restart(tab, rename)
    assert (dict(tab.statuses)["0.png"], dict(tab.statuses)["z.png"]) == ("new", "accepted")
    for dataset in (tab.export(), lineament.read_dataset(folder)):
        assert names(dataset) == ["z.png"]
        assert_array_equal(dataset[0].points, accepted)


def test_a_tps_study_opens_with_images_renamed_or_gone(desk, folder, study):
    tab = desk.start(study)
    tab.open("0.png")
    tab.drag(0, (50, 50))
    moved = tab.points

    def rename():
        (folder / "0.png").rename(folder / "x.png")
        (folder / "1.png").rename(folder / "y.png")
        (folder / "2.png").unlink()

    desk.restart(tab, rename)
    assert tab.statuses[:3] == [("2.png", "lost"), ("x.png", "accepted"), ("y.png", "accepted")]
    exported = tab.export("tps")
    assert "gone or have changed: the labels of 2.png" in tab.offer
    assert [(s.image.name, s.identifier) for s in exported] == [
        ("x.png", "id-0"),
        ("y.png", "id-1"),
    ]
    assert_allclose(exported.shapes, [moved, LEAVES[1].points], atol=1e-6)


def test_the_labels_of_an_edited_image_are_shown_and_can_be_kept(desk, folder, leaf_model, caplog):
    tab = desk.start(folder, model=leaf_model)
    accepted = [tab.points]
    tab.press("Enter")
    accepted.append(tab.points)
    tab.press("Enter")

    def edit():
        Image.fromarray(255 - LEAVES[0].image).save(folder / "0.png")
        (folder / "1.png").unlink()
        Image.fromarray(LEAVES[1].image).save(folder / "one.bmp")

    desk.restart(tab, edit)
    assert tab.statuses[:3] == [("0.png", "lost"), ("1.png", "lost"), ("0.png", "new")]
    tab.open("0.png", "new")
    tab.push("Use them here")
    assert names(lineament.read_dataset(folder)) == ["0.png"]
    assert "The labels of 1.png were made on images that are gone" in caplog.text
    tab.open("1.png")
    tab.push("Discard them")
    tab.push("Undo")
    tab.push("Give them to an image…")
    tab.open("one.bmp")
    tab.push("Use them here")
    exported = tab.export()
    assert names(exported) == ["0.png", "one.bmp"]
    assert_array_equal(exported.shapes, accepted)


def test_an_identical_copy_is_not_a_second_specimen(desk, folder, leaf_model):
    shutil.copy(folder / "0.png", folder / "0b.png")
    tab = desk.start(folder, model=leaf_model)
    tab.press("Enter")
    assert (tab.name, dict(tab.statuses)["0b.png"]) == ("1.png", "copy")
    assert names(tab.export("jsonl", "proposals")) == ["0.png", "1.png", "2.png", "3.png"]
    tab.open("0b.png")
    assert "identical to 0.png" in tab.text("#notice")


def test_a_second_scale_leaves_accepted_specimens_alone_and_is_undone(desk, folder, leaf_model):
    tab = desk.start(folder, model=leaf_model)

    def scales():
        return pytest.approx([s.scale for s in lineament.read_dataset(folder)], rel=0.005)

    tab.measure("10")
    assert tab.text("#scale").endswith(" mm a pixel")
    tab.press("Enter", "Enter")
    tab.measure("2", unit="cm")
    tab.press("Enter", "Enter")
    assert scales() == [0.1, 0.1, 0.2, 0.2]
    tab.measure("30", reach="all")
    assert scales() == [0.3] * 4
    desk.restart(tab)
    tab.press("Control+z")
    assert [sample.scale for sample in tab.export("tps")] == scales() == [0.1, 0.1, 0.2, 0.2]


def test_a_dragged_accepted_point_is_exported_and_moves_no_other(desk, folder, leaf_model):
    tab = desk.start(folder, model=leaf_model)
    accepted = tab.points
    tab.press("Enter")
    tab.drag(0, (70, 30))
    draft = tab.points
    tab.open("0.png")
    tab.drag(3, accepted[3] + 9)
    shown = tab.points
    assert tab.text("#saved") == "Saved"
    assert distance(shown[3], accepted[3] + 9) < 2 * A_CLICK
    assert_array_equal(np.delete(shown, 3, 0), np.delete(accepted, 3, 0))
    assert_array_equal(tab.export().shapes, [shown])
    assert "otherwise left out: 1.png" in tab.offer
    both = tab.export("jsonl", "drafts")
    assert_array_equal(both.shapes, [shown, draft])
    assert [sample.confidence is None for sample in both] == [True, False]


def test_a_correction_in_the_source_file_is_shown_as_a_conflict(desk, study):
    tab = desk.start(study)
    for name in ("0.png", "1.png"):
        tab.open(name)
        tab.drag(0, (50, 50))
    corrected = LEAVES[1].points + np.eye(7)[:, [4]] * 8
    text = tps_record("0.png", LEAVES[0].points, 0.7) + tps_record("1.png", corrected, 0.5)
    desk.restart(tab, lambda: study.write_text(text))
    assert tab.statuses[:2] == [("0.png", "conflict"), ("1.png", "conflict")]
    assert "0.7 units a pixel and not 0.5" in tab.text("#notice")
    assert tab.export("tps")[0].scale == 0.5
    assert "another version of 0.png, 1.png" in tab.offer
    tab.push("Take that version")
    tab.open("1.png")
    assert "point 5 elsewhere" in tab.text("#notice")
    tab.push("Keep this one")
    assert distance(tab.points[4], LEAVES[1].points[4]) < 1e-6
    tab.press("Control+z")
    tab.push("Take that version")
    first, second = tab.export("tps")
    assert (first.scale, distance(first.points[0], np.array([50, 50])) < 1) == (0.7, True)
    assert_allclose(second.points[1:], corrected[1:], atol=1e-6)
    assert study.read_text() == text


def test_defining_survives_a_stray_click_and_an_early_enter(desk, folder):
    truth = LEAVES[0].points
    tab = desk.start(folder)
    tab.click(*truth[:4])
    tab.page.locator("#points input").first.fill("tip")
    tab.open("1.png")
    tab.click((20, 20))
    tab.press("Control+z")
    desk.restart(tab)
    assert tab.page.locator("#points input").first.input_value() == "tip"
    assert (tab.name, distance(tab.points, truth[:4]) < A_CLICK) == ("0.png", True)
    tab.press("Enter")
    tab.open("0.png")
    tab.push("Edit landmarks")
    tab.click(*truth[4:])
    tab.push("Done")
    assert tab.text("#message").startswith("Accepted.")
    exported = tab.export()
    assert exported.scheme.points == ("tip", "2", "3", "4", "5", "6", "7")
    assert distance(exported.shapes, truth[None]) < A_CLICK


def test_a_double_accept_takes_one_image_and_undo_outlasts_a_restart(desk, folder, leaf_model):
    tab = desk.start(folder, model=leaf_model)
    button = tab.page.locator("#accept").bounding_box()
    tab.page.mouse.move(button["x"] + 9, button["y"] + 9)
    for click in (1, 2):  # A slow double click, whose second falls on the next image.
        tab.page.wait_for_selector("#accept:enabled")
        tab.page.mouse.down(click_count=click)
        tab.page.mouse.up(click_count=click)
        tab.settle()
    assert names(lineament.read_dataset(folder)) == ["0.png"]
    enter = (
        "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter', bubbles: true}))"
    )
    tab.page.evaluate(f"{enter}; {enter}")
    assert [status for _, status in tab.statuses] == ["accepted", "accepted", "new", "new"]
    desk.restart(tab)
    tab.push("Undo")
    assert (tab.name, names(lineament.read_dataset(folder))) == ("1.png", ["0.png"])
    desk.restart(tab)
    tab.push("Redo")
    assert names(lineament.read_dataset(folder)) == ["0.png", "1.png"]


def test_input_stops_at_a_conflict_and_neither_tab_loses_its_change(desk, folder, leaf_model):
    one = desk.start(folder, model=leaf_model)
    other = desk.tab()
    one.drag(0, (60, 30))
    other.drag(3, (120, 150))
    other.page.keyboard.press("Enter")
    other.press("ArrowLeft", "m", "PageDown")
    assert "changed in another tab" in other.text("#notice")
    assert (other.text("#saved"), other.name) == ("Not saved", "0.png")
    assert_array_equal(other.points, one.points)
    other.push("Make my change too")
    one.poll()
    assert_array_equal(one.points, other.points)
    assert distance(one.points[[0, 3]], np.array([(60, 30), (120, 150)])) < 2 * A_CLICK
    assert dict(one.statuses)["0.png"] == "draft"


def test_two_commands_export_and_undo_without_losing_work(desk, folder, leaf_model):
    one = desk.start(folder, model=leaf_model)
    other = desk.start(folder, model=leaf_model)
    one.press("Enter")
    other.open("2.png")
    other.press("Enter")
    assert names(one.export()) == names(other.export()) == ["0.png", "2.png"]
    assert one.exported != other.exported
    one.press("Control+z", "Control+z")
    assert names(other.export()) == ["2.png"]


def test_a_change_made_while_the_server_is_down_is_saved_when_it_is_back(desk, folder, leaf_model):
    tab = desk.start(folder, model=leaf_model)
    start = tab.points[0]
    desk.annotator.stop()
    tab.pull(start, (60, 30))
    tab.page.get_by_text("Not saved", exact=True).wait_for()
    leaving = "!window.dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert tab.page.evaluate(leaving)
    desk.annotator.start()
    fresh = desk.tab()
    tab.settle()
    assert (tab.text("#saved"), tab.page.evaluate(leaving)) == ("Saved", False)
    fresh.poll()
    assert distance(fresh.points[0], np.array([60, 30])) < 2 * A_CLICK


def test_a_new_model_keeps_the_chosen_point_and_a_slip_moves_nothing(desk, folder, leaf_model):
    tab = desk.start(folder, model=leaf_model)
    tab.press("]", "]", "+")
    zoom = tab.read("view.zoom")
    desk.annotator.api.learner.take(replace(leaf_model, card={"labels": "new"}))
    tab.poll()
    assert tab.read("[state.image.model, view.zoom]") == ["new", zoom]
    tab.press("m", "f")
    before = tab.points
    assert np.flatnonzero(np.isnan(before[:, 0])).tolist() == [2]

    x, y = tab.on_screen(before[5])
    for way in (1, 20):
        tab.page.mouse.move(x + 8, y)
        tab.page.mouse.down()
        tab.page.mouse.move(x + 8 + way, y)
        tab.page.mouse.up()
        expected = before[5] + ((way > 1) * way / tab.read("view.zoom"), 0)
        assert_allclose(tab.points[5], expected, atol=1e-3)
    assert tab.text("#points .chosen b") == "6"


def test_an_error_is_shown_only_if_it_was_measured_on_other_images(desk, tmp_path):
    folder = write_images(tmp_path / "leaves", LEAVES)
    path = folder / "study.tps"
    for number in range(5):
        shutil.copy(folder / "0.png", folder / f"copy{number}.png")
    path.write_text("".join(tps_record(f"copy{n}.png", LEAVES[0].points) for n in range(5)))
    tab = desk.start(path)
    desk.annotator.learn()
    tab.poll()
    assert (tab.read("Boolean(state.study.model)"), tab.text("#learning")) == (True, "")

    text = "".join(tps_record(f"{n}.png", LEAVES[n].points) for n in range(6))
    desk.restart(tab, lambda: path.write_text(text))
    desk.annotator.learn()
    tab.poll()
    held_out = lineament.load(desk.annotator.api.study.home / "model.lineament").card["held_out"]
    assert tab.text("#learning").endswith(f"held out from training: {held_out['error_px']:.1f} px.")


def test_a_given_models_stored_error_is_not_shown(desk, tmp_path, leaf_model):
    folder = write_images(tmp_path / "leaves", LEAVES)
    path = folder / "study.tps"
    path.write_text("".join(tps_record(f"{n}.png", LEAVES[n].points) for n in range(6)))
    assert leaf_model.card["held_out"]["error_px"] > 0
    tab = desk.start(path, model=leaf_model)
    assert (tab.text("#progress"), tab.text("#learning")) == ("6 of 6 done.", "")


def test_landmarks_are_added_renamed_reordered_and_deleted(desk, study, leaf_model):
    tab = desk.start(study, model=leaf_model)
    rows = tab.page.locator("#points li")
    tab.push("Edit landmarks")
    rows.nth(0).locator("input").fill("spot")
    rows.nth(0).locator("input").blur()
    tab.settle()
    assert tab.text("#message") == "The name “spot” is taken."
    rows.nth(0).locator("input").fill("apex")
    rows.nth(0).get_by_title("Move down").click()
    tab.settle()
    rows.nth(6).get_by_title("Delete").click()
    tab.push("Add a landmark")
    tab.push("Done")
    assert np.isnan(tab.points[:, 0]).tolist() == [False] * 6 + [True]
    assert np.isnan(tab.export("csv").labelled.shapes[:, 6]).all()
    assert "written as missing, in 0.png, 1.png" in tab.offer

    for name in ("0.png", "1.png"):
        tab.press("s" if name == "0.png" else "Enter")
        assert (tab.name, "Click where point 7 is" in tab.text("#message")) == (name, True)
        tab.click((20, 160))
    exported = tab.export("csv").labelled
    assert exported.scheme.points == ("upper_a", "apex", *LEAF.points[2:6], "7")
    assert_allclose(exported.shapes[:, :6], LEAVES.shapes[:2, [1, 0, 2, 3, 4, 5]], atol=1e-6)
    assert distance(exported.shapes[:, 6], np.array([20, 160])) < A_CLICK
    desk.restart(tab)
    tab.press(*["Control+z"] * 6)
    assert_allclose(tab.export("csv").labelled.shapes, LEAVES.shapes[:2], atol=1e-6)


def test_an_acceptance_a_specimen_and_an_object_can_be_taken_away(desk, study):
    tab = desk.start(study)
    tab.open("0.png")
    tab.push("Add")
    assert [sample.identifier for sample in tab.export("tps").labelled] == ["id-0", "id-1"]
    assert tab.exported.read_text().count("IMAGE=0.png") == 1
    tab.push("Delete")
    assert dict(tab.statuses)["0.png"] == "accepted"
    tab.push("Take back")
    assert (dict(tab.statuses)["0.png"], names(tab.export())) == ("draft", ["1.png"])
    tab.press("Enter")
    tab.open("1.png")
    tab.push("Remove image")
    assert [sample.image.name for sample in tab.export()] == ["0.png", "2.png"]
    assert "you removed them: 1.png" in tab.offer
    tab.push("Put it back")
    assert_allclose(tab.export().labelled.shapes, LEAVES.shapes[:2], atol=1e-6)


def test_a_new_image_joins_a_tps_study_while_it_runs(desk, folder, study, leaf_model):
    tab = desk.start(study, model=leaf_model)
    write_images(folder, LEAVES[4:5], ["new.png"])
    assert names(tab.export("tps", "proposals")) == ["0.png", "1.png", "2.png"]
    tab.open("new.png")
    assert "adds this image" in tab.text("#message")
    tab.measure("50")
    tab.press("Enter")
    exported = tab.export("tps").labelled
    assert names(exported) == ["0.png", "1.png", "new.png"]
    assert distance(exported[2].points, LEAVES[4].points) < 1


def test_every_face_of_a_group_is_visited_and_a_building_has_none(desk, tmp_path, portrait):
    head = portrait[20:240, 120:330]
    (folder := tmp_path / "photos").mkdir()
    Image.fromarray(np.hstack([head, head[:, ::-1], head])).save(folder / "group.png")
    bricks = np.kron(np.random.default_rng(0).integers(90, 140, (20, 20)), np.ones((8, 16)))
    Image.fromarray(bricks.astype(np.uint8)).save(folder / "wall.png")
    tab = desk.start(folder, model=lineament.load())
    assert tab.page.locator("#objects button").count() == 3
    tab.push("Delete")
    tab.press("f")
    absent = {0, 1, 2} - {
        int(x // 210) for x in tab.read("state.image.shapes.map(s => s.points[30][0])")
    }
    left = 210 * absent.pop()
    tab.press("n")
    tab.pull((left + 55, 55), (left + 155, 160))
    tab.push("Check each")
    visited = []
    for _ in range(3):
        visited.append(int(tab.points[30, 0] // 210))
        tab.press("Enter")
    assert sorted(visited) == [0, 1, 2]

    assert (tab.name, tab.text("#objects"), tab.text("#accept")) == (
        "wall.png",
        "None",
        "Nothing here",
    )
    tab.press("Enter")
    assert "Every image is done" in tab.text("#message")
    assert [sample.labelled for sample in tab.export("jsonl")] == [True] * 3 + [False]
    assert len(tab.export("tps")) == len(lineament.read_dataset(folder)) == 3


def test_an_image_that_holds_nothing_does_not_come_up_again(desk, folder, leaf_model):
    tab = desk.start(folder, model=leaf_model)
    tab.press("x", "s", "Enter")
    assert tab.name == "3.png"
    tab.press("Enter", "Enter")
    assert [status for _, status in tab.statuses] == ["empty", *["accepted"] * 3]
    assert names(tab.export("tps")) == ["1.png", "2.png", "3.png"]


def test_a_dark_image_is_brightened_stretched_and_inverted(desk, tmp_path):
    (folder := tmp_path / "dark").mkdir()
    Image.fromarray(np.repeat(np.uint8([[10, 20, 30]] * 90), 30, 1)).save(folder / "dark.png")
    tab = desk.start(folder)

    def levels():
        return tab.levels([(15, 45), (45, 45), (75, 45)])

    assert levels() == [10, 20, 30]
    tab.page.locator("#brighten").fill("1")
    assert levels() == [round(255 * (level / 255) ** 0.5) for level in (10, 20, 30)]
    tab.page.locator("#brighten").fill("0")
    tab.push("Stretch")
    assert levels() == [0, 128, 255]
    tab.press("i")
    assert levels() == [255, 128, 0]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_photo_is_shown_as_the_pixels_that_points_refer_to(desk, tmp_path, orientation):
    (folder := tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    quarters = np.kron(np.uint8([[0, 80], [160, 240]]), np.ones((32, 48), np.uint8))
    Image.fromarray(quarters).save(folder / "photo.jpg", exif=exif)
    tab = desk.start(folder)
    places = [(8, 8), (56, 8), (8, 56), (56, 56)]
    pixels = lineament.read_image(folder / "photo.jpg")
    assert tab.levels(places) == pytest.approx([pixels[y, x] for x, y in places], abs=2)


def test_a_trackpad_pans_and_pinches_and_a_wheel_zooms(desk, folder):
    tab = desk.start(folder)
    where = "[view.x, view.y, view.zoom]"
    x, y, zoom = tab.read(where)
    middle = tab.on_screen((90, 90))
    tab.page.mouse.move(*middle)

    def scroll(right, down):
        before = tab.read(where)
        tab.page.mouse.wheel(right, down)
        tab.page.wait_for_function(f"() => String({where}) !== String({before})")
        return tab.read(where)

    assert scroll(12, 7) == pytest.approx([x - 12, y - 7, zoom])
    tab.press("f")
    tab.page.keyboard.down("Control")  # As browsers report a pinch.
    assert scroll(0, -20)[2] == pytest.approx(zoom * np.exp(0.2))
    tab.page.keyboard.up("Control")
    assert tab.on_screen((90, 90)) == pytest.approx(middle, abs=0.5)

    tab.go(desk.annotator.url)
    assert scroll(0, -100)[2] == pytest.approx(zoom * np.exp(0.2))
    tab.press("f")
    touch = desk.context.new_cdp_session(tab.page)
    for kind, apart in (("touchStart", 50), ("touchMove", 100), ("touchEnd", 0)):
        fingers = [{"x": middle[0] + side * apart, "y": middle[1]} for side in (-1, 1) if apart]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert tab.read("[view.zoom, state.image.landmarks.ids.length]") == pytest.approx([2 * zoom, 0])


def test_the_list_shows_long_names_keeps_the_keys_and_passes_a_bad_image(desk, folder, leaf_model):
    long = f"3 {'Drosophila_melanogaster_' * 5}left_0173.png"
    (folder / "3.png").rename(folder / long)
    (folder / "2.png").write_text("not an image")
    tab = desk.start(folder, model=leaf_model)
    tab.open("1.png")
    tab.press("]", "m")
    assert tab.text("#points .missing b") == "2"
    tab.press("PageDown")
    assert "not in a known image format" in tab.text("#notice")
    tab.press("PageDown")
    assert (tab.name, dict(tab.statuses)["2.png"]) == (long, "unreadable")
    cut = "e => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight"
    assert not tab.page.locator("#images .chosen").evaluate(cut)
    assert not tab.page.locator("html").evaluate(cut)
    assert "proposed" in tab.text("#legend")


def test_clicks_place_points_that_lie_close_together_and_go_on_after_a_correction(desk, folder):
    tab = desk.start(folder, LEAF)
    points = LEAVES[0].points.copy()
    points[1] = points[0] + (1.2, 0)
    tab.click(*points[:2])
    tab.page.mouse.dblclick(*tab.on_screen(points[2]))
    tab.settle()
    points[2] += 8
    tab.drag(2, points[2])
    tab.click(*points[3:])
    assert_allclose(tab.points, points, atol=2 * A_CLICK)
