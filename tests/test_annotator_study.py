"""The annotator without its page: what it saves, what earlier releases saved, and its guards."""

import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from synthetic import LEAF, distance, leaves, write_pts

import lineament
from lineament.annotator.actions import set_common_scale
from lineament.annotator.exports import Choice, Export
from lineament.annotator.sources import Source
from lineament.annotator.study import StaleError, Study
from lineament.cli.annotate import annotate

pytest.importorskip("starlette")
httpx = pytest.importorskip("httpx")
from annotator_rig import Annotator, open_api, tps_record, write_images  # noqa: E402

LEAVES = leaves(4, seed=3)
FIXTURES = Path(__file__).with_name("fixtures")
TRIANGLE = lineament.Scheme("triangle", ("a", "b", "c"))


class Client:
    """Makes the page's requests, of a study that it has opened as a command of its own does."""

    _numbers = count()

    def __init__(self, path, scheme=None, model=None):
        self.api = open_api(path, scheme, model)
        self.tab = {"tab": next(self._numbers), "since": self.api.study.contents.revision}
        self.lines = {}
        self.seen = ""

    def ask(self, call, **body):
        body = json.loads(json.dumps({**self.tab, "what": call, **body}))
        return json.loads(json.dumps(self.api.calls[call](body)))

    def overview(self):
        overview = self.ask("overview", seen=self.seen)
        self.seen = overview["list"]["seen"]
        self.lines = {} if overview["list"]["whole"] else self.lines
        self.lines |= {line[0]: line for line in overview["list"]["lines"]}
        return overview

    def images(self):
        self.overview()
        return [self.ask("open", key=key) for key in self.lines]

    def open(self, name):
        return next(image for image in self.images() if image["name"] == name)

    def save(self, image, **more):
        return self.ask("save", key=image["key"], labels=image, **more)

    def accept(self, name, points):
        image = self.open(name)
        ids = image["landmarks"]["ids"]
        places = dict(zip(ids, np.asarray(points).tolist(), strict=True))
        image["shapes"][0] |= {"points": places, "placed": ids, "accepted": True}
        return self.save(image)

    def edit_landmarks(self, image, ids, names):
        seen = {f"seen_{kind}": values for kind, values in image["landmarks"].items()}
        self.ask("save", key=image["key"], landmarks={"ids": ids, "names": names, **seen})

    def travel(self, call):
        return (action := self.overview()[call]) and self.ask(call, made=action["made"])["done"]

    def export(self, format="jsonl", **options):
        export = Export(self.api.study, self.api.learner.proposer, Choice(format, **options))
        return Path(export.run()["path"])

    def close(self):
        self.api.close()


@pytest.fixture
def client():
    opened = []

    def client(*arguments, **options):
        opened.append(Client(*arguments, **options))
        return opened[-1]

    yield client
    for one in opened:
        one.close()


@pytest.fixture
def folder(tmp_path):
    return write_images(tmp_path / "leaves", LEAVES)


def points_of(image, shape):
    places = {i: p for i, p in shape["points"].items() if i not in shape["missing"]}
    return [places.get(i, [np.nan, np.nan]) for i in image["landmarks"]["ids"]]


def rows_of(samples):
    return sorted((s.image.name, str(s.points.round(6).tolist()), s.scale or 0) for s in samples)


class Labelling(RuleBasedStateMachine):
    """Two commands on one study. Each has a page open, which may be out of date.

    `state()` is all that the pages show, by each image's content. An action may change only what
    it is about, and Undo must bring back exactly the state from before it.
    """

    @initialize(from_tps=st.booleans())
    def begin(self, from_tps):
        self.folder = Path(tempfile.mkdtemp())
        for number in range(3):  # Of one size in bytes, and with other heights.
            Image.new("L", (48 // (number + 1), 12 * (number + 1)), number).save(
                self.folder / f"{number}.bmp"
            )
        self.path = self.folder / "study.tps" if from_tps else self.folder
        if from_tps:
            first = tps_record("0.bmp", [(1, 2), (3, 4), (5, 1)], scale=2, height=12)
            self.path.write_text(first + tps_record("1.bmp"))
        self.clients = [Client(self.path, TRIANGLE) for _ in range(2)]
        self.pages = [client.images()[0] for client in self.clients]
        self.numbers = count()
        self.last = None

    def teardown(self):
        if hasattr(self, "folder"):
            for client in self.clients:
                client.close()
            shutil.rmtree(self.folder)

    def content(self, name):
        return hashlib.sha256((self.folder / name).read_bytes()).hexdigest()[:6]

    def state(self):
        return {
            self.content(image["name"]): (
                image["empty"],
                image["removed"],
                [
                    (
                        str(points_of(image, shape)),
                        shape["accepted"],
                        shape["accepted"] and shape["scale"],
                    )
                    for shape in image["shapes"]
                ],
            )
            for image in self.clients[0].images()
        }

    def save(self, who, **more):
        page = self.pages[who]
        before = self.state()
        current = self.clients[who].ask("open", key=page["key"])
        try:
            self.pages[who] = self.clients[who].save(page, **more)
        except lineament.LineamentError as error:
            assert isinstance(error, StaleError) == (current["revision"] != page["revision"])
            assert self.state() == before
            self.pages[who] = current
            return
        assert current["revision"] == page["revision"]
        saved = self.pages[who]
        for sent, kept in zip(page["shapes"], saved["shapes"], strict=True):
            assert (sent["points"], sent["accepted"]) == (kept["points"], kept["accepted"])
        after = self.state()
        for content in before.keys() - {self.content(saved["name"])}:
            for old, new in zip(before[content][2], after[content][2], strict=True):
                assert old == new or (old[:2] == new[:2] and old[2] is None and "scale" in more)
        self.last = (who, before, after)

    @rule(who=st.integers(0, 1), which=st.integers(0, 2))
    def look(self, who, which):
        self.pages[who] = self.clients[who].images()[which]

    @rule(
        who=st.integers(0, 1),
        edit=st.sampled_from(
            ["accept", "accept", "move", "missing", "take back", "add", "delete", "empty", "remove"]
        ),
        which=st.integers(0, 5),
    )
    def edit(self, who, edit, which):
        page = self.pages[who]
        ids = page["landmarks"]["ids"]
        if edit == "add" or not page["shapes"]:
            blank = {"points": {}, "placed": [], "missing": [], "accepted": False}
            page["shapes"].append({"id": f"s{next(self.numbers)}", **blank})
        shape = page["shapes"][which % len(page["shapes"])]
        landmark = ids[which % len(ids)]
        if edit in ("move", "accept"):
            for one in [landmark] if edit == "move" else ids:
                shape["points"][one] = [next(self.numbers) / 4, which]
                shape["placed"].append(one)
        if edit == "missing":
            shape["missing"].append(landmark)
        elif edit in ("accept", "take back"):
            shape["accepted"] = edit == "accept"
        elif edit == "delete":
            page["shapes"].remove(shape)
        elif edit == "empty":
            page |= {"shapes": [], "empty": True}
        elif edit == "remove":
            page["removed"] = not page["removed"]
        self.save(who)

    @rule(who=st.integers(0, 1), reach=st.sampled_from(["image", "rest"]))
    def measure(self, who, reach):
        self.save(who, scale={"value": 1 + next(self.numbers), "reach": reach})

    @rule(who=st.integers(0, 1), edit=st.sampled_from(["add", "turn", "delete"]))
    def edit_landmarks(self, who, edit):
        page = self.clients[who].ask("open", key=self.pages[who]["key"])
        pairs = list(zip(*page["landmarks"].values(), strict=True))
        if edit == "add" or len(pairs) < 3:
            pairs.append((f"p{next(self.numbers)}",) * 2)
        else:
            pairs = pairs[1:] + (pairs[:1] if edit == "turn" else [])
        before = self.state()
        self.clients[who].edit_landmarks(page, *zip(*pairs, strict=True))
        self.last = (who, before, self.state())

    @rule(who=st.integers(0, 1), call=st.sampled_from(["undo", "redo"]))
    def travel(self, who, call):
        self.last = None
        before = self.state()
        try:
            done = self.clients[who].travel(call)
        except lineament.LineamentError as error:
            assert "another tab" in str(error)
            done = False
        if done:
            after = self.state()
            assert self.clients[who].travel("redo" if call == "undo" else "undo")
            assert self.state() == before
            assert self.clients[who].travel(call)
            assert self.state() == after
        else:
            assert self.state() == before

    @precondition(lambda self: self.last)
    @rule()
    def undo_the_last(self):
        who, before, after = self.last
        self.last = None
        assert self.state() == after
        assert self.clients[who].travel("undo")
        assert self.state() == before

    @rule(who=st.integers(0, 1))
    def restart(self, who):
        before = self.state()
        self.clients[who].close()
        self.clients[who] = Client(self.path, TRIANGLE)
        self.pages[who] = self.clients[who].images()[0]
        assert self.state() == before

    @rule(which=st.integers(0, 2), swap=st.booleans())
    def rename(self, which, swap):
        before = self.state()
        images = self.clients[0].images()
        one, other = images[which], images[which - 1]
        spare = self.folder / f"moved{next(self.numbers)}.bmp"
        (self.folder / one["name"]).rename(spare)
        # A source's own word on a name stands until that image is changed here.
        if swap and all(image["touched"] or not image["listed"] for image in (one, other)):
            (self.folder / other["name"]).rename(self.folder / one["name"])
            spare.rename(self.folder / other["name"])
            if one["listed"] or other["listed"]:
                self.last = None  # Undoing the only change would let the source's word stand again.
        for who, client in enumerate(self.clients):
            client.api.study.rescan()
            self.pages[who] = client.images()[0]
        assert self.state() == before

    @invariant()
    def the_export_is_what_the_pages_show_as_accepted(self):
        shown = [
            sorted(
                (
                    image["name"],
                    str(np.round(points, 6).astype(float).tolist()),
                    shape["scale"] or 0,
                )
                for image in client.images()
                for shape in image["shapes"]
                if shape["accepted"] and not image["removed"]
                if not np.isnan(points := points_of(image, shape)).all()
            )
            for client in self.clients
        ]
        assert shown[0] == shown[1]
        client = self.clients[next(self.numbers) % 2]
        if not shown[0]:
            with pytest.raises(lineament.LineamentError, match="nothing to export"):
                client.export()
            return
        path = client.export()
        assert rows_of(lineament.read_dataset(path).labelled) == shown[0]
        path.unlink()
        if self.path == self.folder:
            assert rows_of(lineament.read_dataset(self.folder).labelled) == shown[0]


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(max_examples=60, stateful_step_count=30)


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_an_earlier_releases_folder_opens_whole_and_keeps_its_files(client, tmp_path, release):
    folder = shutil.copytree(FIXTURES / release / "annotated", tmp_path / "annotated")
    files = files_under(folder)
    samples = lineament.read_dataset(folder)
    assert files_under(folder) == files
    client(folder).close()
    assert files_under(folder).items() > files.items()

    page = client(folder)
    assert page.api.learner.proposer.ids == ("0", "1", "2", "3")
    page.api.learner.proposer = None
    for entry in json.loads((FIXTURES / release / "annotated.entries.json").read_text()):
        image = page.open(entry["name"])
        shape = (image["rival"] or image)["shapes"][entry["object"]]
        places = [shape["points"].get(str(index), [None, None]) for index in range(4)]
        assert places == entry["points"]
        assert list(map(int, shape["placed"])) == entry["placed"]
        assert list(map(int, shape["missing"])) == entry["missing"]
        assert shape["scale"] == (entry["scale"] or 0.25)
        assert (image["status"] in ("conflict", "draft")) == (entry["status"] == "edited")
    assert rows_of(lineament.read_dataset(page.export())) == rows_of(samples)
    (folder / "2.png").rename(folder / "two.png")
    assert lineament.read_dataset(folder).scheme == samples.scheme
    assert "two.png" in {sample.image.name for sample in lineament.read_dataset(folder)}

    image = page.open("4.png")
    page.ask("settle", key=image["key"], revision=image["revision"], take=True)
    (shape,) = page.open("4.png")["shapes"]
    assert (shape["accepted"], shape["points"]) == (True, image["rival"]["shapes"][0]["points"])


def test_a_released_database_opens_whole_with_its_history(client, tmp_path):
    folder = shutil.copytree(FIXTURES / "0.4.0" / "annotated", tmp_path / "annotated")
    (folder / "2.png").rename(folder / "two.png")
    page = client(folder)
    assert page.api.learner.proposer.ids == ("0", "1", "2", "3")
    page.api.learner.proposer = None
    entries = json.loads((FIXTURES / "0.4.0" / "annotated.entries.json").read_text())
    for entry in entries:
        image = page.open(entry["name"].replace("2.png", "two.png"))
        assert (image["status"], image["shapes"]) == (entry["status"], entry["shapes"])
    since = page.ask("overview")["revision"]
    overview = page.ask("overview", since=since)
    assert (overview["unit"], overview["undo"]["what"]) == ("mm", "Label 6.png")
    page.ask("redo", since=since, made=overview["redo"]["made"])
    moved = page.open("1.png")["shapes"][0]["points"]["0"]
    assert moved == [place + 3 for place in entries[0]["shapes"][0]["points"]["0"]]


def write_version_one(home, **notes):
    (home / "accepted").mkdir(parents=True)
    for name, value in notes.items():
        (home / f"{name}.json").write_text(json.dumps({"version": 1, name: value}))


def test_an_earlier_tps_study_keeps_labels_whose_image_was_renamed(client, folder):
    path = folder / "study.tps"
    path.write_text(tps_record("0.png", scale=2) + tps_record("1.png", scale=3))
    home = folder / "study.tps.lineament-labels"
    write_version_one(home, scheme={"points": ["right_eye", "left_eye", "mouth"]})
    for number in (0, 1):
        entry = {"version": 1, "image": f"{number}.png", "object": 0, "placed": [0], "missing": []}
        entry["points"] = LEAVES[number].points[:3].tolist()
        (home / "accepted" / f"{number}.json").write_text(json.dumps(entry))
    (folder / "1.png").rename(folder / "one.png")
    page = client(path)
    assert page.api.study.landmarks.scheme.is_face
    assert page.open("1.png")["status"] == "lost"
    page.ask("adopt", pairs=[[page.open("one.png")["key"], page.open("1.png")["key"]]])
    image = page.open("one.png")
    page.ask("settle", key=image["key"], revision=image["revision"], take=True)
    exported = lineament.read_dataset(page.export())
    assert [(s.image.name, s.identifier, s.scale) for s in exported] == [
        ("0.png", "id-0", 2),
        ("one.png", "id-1", 3),
    ]
    assert_array_equal(exported.shapes, LEAVES.shapes[:2, :3])


def test_points_that_an_earlier_release_was_still_defining_are_kept(client, folder):
    definition = {"item": 2, "names": ["tip", "2"], "points": [[1, 2], [3, 4]]}
    write_version_one(folder / "lineament-labels", definition=definition)
    image = client(folder).open("2.png")
    assert image["landmarks"]["names"] == ["tip", ""]
    assert points_of(image, image["shapes"][0]) == definition["points"]


def test_a_damaged_or_later_study_is_refused_by_name_and_left_alone(client, folder):
    home = folder / "lineament-labels"
    write_version_one(home, scheme={"points": ["a", "b", "c"]})
    (home / "accepted" / "bad.json").write_text('{"version": 1, "image": "0.png"}')
    with pytest.raises(lineament.DatasetError, match=r"bad\.json"):
        client(folder)
    (home / "accepted" / "bad.json").unlink()
    assert client(folder).open("0.png")["landmarks"]["names"] == ["a", "b", "c"]
    with closing(sqlite3.connect(home / "study.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(lineament.DatasetError, match="later release"):
        lineament.read_dataset(folder)
    (home / "study.sqlite").write_text("not a database" * 99)
    with pytest.raises(lineament.DatasetError, match=r"study\.sqlite: file is not a database"):
        client(folder)


def test_starting_reads_no_image_whole_unless_it_must(client, tmp_path, monkeypatch):
    folder = write_images(tmp_path / "same size", LEAVES, [f"{n}.bmp" for n in range(4)])
    page = client(folder, LEAF)
    for number in (0, 1):
        page.accept(f"{number}.bmp", LEAVES[number].points)
    read = []
    digest = hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda file, kind: read.append(file.name) or digest(file, kind)
    )
    (folder / "1.bmp").rename(folder / "9.bmp")
    for _ in range(2):
        assert client(folder).open("9.bmp")["status"] == "accepted"
    assert read == [str(folder / "9.bmp")]


def test_an_edit_of_one_pixel_makes_another_image(client, tmp_path):
    folder = write_images(tmp_path / "leaves", LEAVES[:1], ["0.bmp"])
    page = client(folder, LEAF)
    saved = page.accept("0.bmp", LEAVES[0].points)
    data = bytearray((folder / "0.bmp").read_bytes())
    data[5000] ^= 1
    (folder / "0.bmp").write_bytes(data)
    os.utime(folder / "0.bmp", (1, 1))
    with pytest.raises(StaleError, match="file has changed"):
        page.save(saved)
    assert [image["status"] for image in page.images()] == ["lost", "new"]


def test_identical_copies_keep_their_own_labels(client, folder):
    shutil.copy(folder / "0.png", folder / "again.png")
    page = client(folder, LEAF)
    page.accept("again.png", LEAVES[0].points + 1)
    page.accept("0.png", LEAVES[0].points)
    (folder / "0.png").rename(folder / "first.png")
    again, first = lineament.read_dataset(folder)
    assert (again.image.name, first.image.name) == ("again.png", "first.png")
    assert_allclose(again.points - first.points, 1)


def test_a_source_that_follows_a_rename_keeps_its_old_name_for_another_image(client, folder):
    path = folder / "study.tps"
    path.write_text(tps_record("0.png"))
    client(path, LEAF).accept("0.png", LEAVES[0].points)
    (folder / "0.png").rename(folder / "first.png")
    (folder / "1.png").rename(folder / "0.png")
    path.write_text(tps_record("first.png") + tps_record("0.png", LEAVES[1].points))
    exported = lineament.read_dataset(client(path).export())
    assert [sample.image.name for sample in exported] == ["first.png", "0.png"]
    assert_allclose(exported.shapes, LEAVES.shapes[:2], atol=1e-6)


@pytest.mark.parametrize("order", [[6, 5, 4, 3, 2, 1, 0], [1, 0, 2, 3]])
def test_an_export_can_take_the_place_of_its_source(client, folder, order):
    path = folder / "study.tps"
    path.write_text("".join(tps_record(f"{n}.png", LEAVES[n].points) for n in (0, 1)))
    page = client(path)
    page.accept("2.png", LEAVES[2].points)
    set_common_scale(page.api.study, 0.5)
    page.edit_landmarks(
        page.accept("0.png", LEAVES[0].points + 2), list(map(str, order)), [""] * len(order)
    )
    exported = lineament.read_dataset(page.export("tps"))
    (folder / "landmarks.tps").replace(path)
    page = client(path)
    assert [image["status"] for image in page.images()] == ["accepted"] * 3 + ["new"]
    assert rows_of(lineament.read_dataset(page.export("tps"))) == rows_of(exported)


def test_a_partly_labelled_file_keeps_its_order_labels_ids_and_scales(client, folder, leaf_model):
    labelled = tps_record("1.png", LEAVES[1].points, scale=1)
    source = tps_record("3.png", scale=3) + labelled + tps_record("2.png")
    (folder / "part.tps").write_text(source)
    page = client(folder / "part.tps", model=leaf_model)
    image = page.ask("open", **page.ask("next"))
    image["shapes"][0]["accepted"] = True
    page.save(image)
    assert labelled in page.export("tps").read_text()
    with pytest.raises(lineament.DatasetError, match="no SCALE"):
        page.export("tps", proposals=True)
    set_common_scale(page.api.study, 2)
    path = page.export("tps", proposals=True)
    exported = lineament.read_dataset(path)
    assert (path.name, (folder / "part.tps").read_text()) == ("landmarks-2.tps", source)
    assert [(s.identifier, s.scale, s.confidence is None) for s in exported] == [
        ("id-3", 3, True),
        ("id-1", 1, True),
        ("id-2", 2, False),
    ]
    assert distance(exported.shapes, LEAVES.shapes[[3, 1, 2]]) < 1


def test_the_unchecked_fits_of_find_are_exported_only_on_request(client, folder, leaf_model, run):
    leaf_model.save("leaf.lineament")
    assert run(f"find {folder} --model leaf.lineament -o {folder}/found.jsonl")[0] == 0
    page = client(folder / "found.jsonl")
    image = page.open("1.png")
    image["shapes"][0]["accepted"] = True
    page.save(image)
    (only,) = lineament.read_dataset(page.export("tps"))
    assert (only.image.name, only.confidence) == ("1.png", None)
    everything = lineament.read_dataset(page.export(proposals=True))
    assert [sample.confidence is None for sample in everything] == [False, True, False, False]


@pytest.mark.parametrize("format", ["pts", "asf"])
def test_an_export_of_a_file_a_shape_is_read_where_it_lands(client, folder, format):
    write_pts(folder / "0.pts", LEAVES[0].points)
    page = client(folder)
    page.accept("1.png", LEAVES[1].points)
    assert_allclose(
        lineament.read_dataset(page.export(format)).shapes, LEAVES.shapes[:2], atol=1e-4
    )
    assert len(client(folder).images()) == 4
    assert_allclose(lineament.read_dataset(folder).shapes, LEAVES.shapes[:2])


def test_a_folder_with_pts_files_is_read_after_an_image_is_renamed(client, folder):
    for number in (0, 1):
        write_pts(folder / f"{number}.pts", LEAVES[number].points)
    client(folder).accept("0.png", LEAVES[0].points + 1)
    (folder / "0.png").rename(folder / "a.png")
    (folder / "1.png").rename(folder / "b.png")
    dataset = lineament.read_dataset(folder)
    assert [sample.image.name for sample in dataset] == ["a.png", "b.png"]
    assert_allclose(dataset.shapes, [LEAVES[0].points + 1, LEAVES[1].points])


def test_unnamed_points_are_exported_with_the_numbers_that_the_page_shows(client, folder):
    (folder / "study.tps").write_text(tps_record("0.png", LEAVES[0].points))
    page = client(folder / "study.tps")
    assert page.open("0.png")["landmarks"]["names"] == [""] * 7
    assert lineament.read_dataset(page.export("csv")).scheme.points == tuple("1234567")


def test_a_save_that_is_sent_twice_is_one_action(client, folder):
    page = client(folder, LEAF)
    image = page.open("0.png") | {"removed": True}
    for _ in range(2):
        assert page.save(image, id="once")["removed"]
    assert [page.travel("undo"), page.travel("undo")] == [True, None]


def test_redo_never_gives_an_image_a_second_record(client, folder):
    one = client(folder, LEAF)
    one.accept("0.png", LEAVES[0].points)
    one.travel("undo")
    client(folder).accept("0.png", LEAVES[0].points + 1)
    with pytest.raises(lineament.LineamentError, match="another tab"):
        one.travel("redo")
    assert_allclose(lineament.read_dataset(folder).shapes, LEAVES.shapes[:1] + 1)


def test_a_sources_coordinates_are_checked_and_remembered(tmp_path):
    many = leaves(12, seed=1)
    folder = write_images(tmp_path / "leaves", many)
    records = (tps_record(f"{n}.png", one.points * 4, height=720) for n, one in enumerate(many))
    (path := folder / "study.tps").write_text("".join(records))
    with pytest.raises(lineament.DatasetError, match="--coordinates"):
        open_api(path)
    Study(Source(folder, path, "720x720")).close()
    with closing(Client(path)) as page:
        assert distance(lineament.read_dataset(page.export()).shapes, many.shapes) < 1


def test_a_scheme_binds_only_once_there_is_work_in_it(client, folder):
    client(folder, TRIANGLE)
    client(folder, LEAF).accept("0.png", LEAVES[0].points)
    with pytest.raises(lineament.LineamentError, match="triangle has other points"):
        client(folder, TRIANGLE)


def http_client(url):
    base, token = url.split("?token=")
    return httpx.Client(base_url=base, params={"token": token}, timeout=90, trust_env=False)


def test_a_kill_during_saves_loses_nothing_that_was_acknowledged(folder):
    (scheme := folder / "triangle.toml").write_text('points = ["a", "b", "c"]')
    command = [sys.executable, "-m", "lineament", "annotate", str(folder), "--scheme", str(scheme)]
    command.append("--no-pretrained")
    acknowledged = 0
    for _ in range(2):
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
            http_client(process.stdout.readline().strip()) as http,
        ):
            try:
                image = http.post("api/open", json=http.post("api/next").json()).json()
                saved = image["shapes"][0]["points"].get("0", [0])[0]
                assert saved in (acknowledged, acknowledged + 1)
                with suppress(httpx.TransportError):
                    for number in count(int(saved) + 1):
                        image["shapes"][0]["points"]["0"] = [number, 0]
                        body = {"key": image["key"], "what": "Move", "labels": image}
                        image = http.post("api/save", json=body).raise_for_status().json()
                        acknowledged = number
                        if number == saved + 5:
                            threading.Timer(0.02, process.kill).start()
            finally:
                process.kill()
    assert acknowledged >= 10


def test_it_answers_only_its_own_page_and_serves_only_the_study(folder, tmp_path, portrait_path):
    shutil.copy(portrait_path, tmp_path / "private.jpg")
    (folder / "link.jpg").symlink_to(tmp_path / "private.jpg")
    annotator = Annotator(folder, LEAF)
    try:
        with http_client(annotator.url) as http:
            assert annotator.url.startswith("http://127.0.0.1:")
            lines = http.post("api/overview").json()["list"]["lines"]
            assert [line[1] for line in lines] == [f"{number}.png" for number in range(4)]
            picture = f"picture/{lines[0][0]}"
            forwarded = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
            assert http.post("api/overview", headers=forwarded).status_code == 200
            for change, advice in (
                ({"params": {"token": "é"}}, "token"),
                ({"headers": {"Host": "localhost.other.test"}}, "ssh -L"),
                ({"headers": {"Origin": "http://localhost:9000"}}, "its own page"),
                ({"headers": {"Origin": "null"}}, "its own page"),
            ):
                for verb, path in (("GET", ""), ("POST", "api/overview"), ("GET", picture)):
                    answer = http.request(verb, path, **change)
                    assert (answer.status_code, advice in answer.text) == (403, True)
            for path in ("picture/0.png", "..%2Fprivate.jpg", "0.png", "lineament-labels"):
                assert http.get(path).status_code == 404
            assert http.get(picture).status_code == 200
            (folder / "0.png").unlink()
            (folder / "0.png").symlink_to(tmp_path / "private.jpg")
            assert http.get(picture).status_code == 404

            image = http.post("api/open", json={"key": lines[1][0]}).json()
            for points in ({"0": [1e99, 0]}, {"0": [None, 0]}, {"0": [1]}, []):
                image["shapes"][0]["points"] = points
                body = {"key": image["key"], "what": "Move", "labels": image}
                assert http.post("api/save", json=body).status_code == 400
            assert http.post("api/save", content=b"[" * 100_000).status_code == 400
            assert http.post("api/save", content=b" " * (16 << 20) + b"{}").status_code == 413
    finally:
        annotator.stop()


def test_a_source_whose_images_lie_outside_the_folder_is_refused(client, folder, tmp_path):
    (tmp_path / "data").mkdir()
    (path := tmp_path / "data" / "study.tps").write_text(tps_record("../leaves/0.png"))
    with pytest.raises(lineament.DatasetError, match="--labels"):
        client(path, LEAF)
    assert list(path.parent.iterdir()) == [path]


def test_work_on_a_source_file_is_pointed_out_wherever_it_would_seem_lost(client, folder, caplog):
    source = folder / "study.tps"
    source.write_text(tps_record("0.png", LEAVES[0].points) + tps_record("1.png"))
    page = client(source)
    lineament.read_dataset(source)
    assert not caplog.text
    page.accept("1.png", LEAVES[1].points)
    lineament.read_dataset(source)
    assert "without the changes made in the annotator" in caplog.text
    client(folder)
    assert f"run `lineament annotate {source}`" in caplog.text
    page.close()

    caplog.clear()
    renamed = client(source.rename(folder / "wings.tps"))
    assert f"in place of {folder / 'wings.tps.lineament-labels'}" in caplog.text
    renamed.close()
    shutil.rmtree(renamed.api.study.home)
    page.api.study.home.rename(renamed.api.study.home)
    assert client(folder / "wings.tps").open("1.png")["status"] == "accepted"


def test_reading_a_folder_says_what_is_left_to_label(client, folder, caplog):
    with pytest.raises(lineament.DatasetError, match="label images with `lineament annotate"):
        lineament.read_dataset(folder)
    page = client(folder, LEAF)
    draft = page.accept("0.png", LEAVES[0].points)
    draft["shapes"][0]["accepted"] = False
    page.save(draft)
    with pytest.raises(lineament.DatasetError, match="no shapes that are accepted"):
        lineament.read_dataset(folder)
    assert "0.png are not accepted yet" in caplog.text


@pytest.mark.parametrize(("name", "labels"), [("0.png", None), ("a.tps", Path("b.tps"))])
def test_the_command_asks_for_the_folder_in_place_of_a_file(folder, name, labels):
    pytest.importorskip("starlette")
    (folder / "a.tps").write_text(tps_record("0.png"))
    with pytest.raises(lineament.LineamentError, match="give the folder of images"):
        annotate(folder / name, labels=labels)
