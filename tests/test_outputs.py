"""What `find` may write over, what it takes up again, and what it must say."""

import os
import re
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic import leaves

import lineament
from lineament.batch.ledger import LEDGER_NAME
from lineament.batch.results import Result, result_of
from lineament.core.locks import sole_writer
from lineament.datasets.registry import FORMATS

COMMAND = [sys.executable, "-m", "lineament"]
FILES = [name for name, record in FORMATS.items() if not record.file_a_shape]
posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's links and pipes")
TO_STDERR = {"stderr": subprocess.PIPE, "text": True, "check": False}


@pytest.fixture
def find(run, leaf_model):
    """Runs `find` with the leaf model. day1 holds 0.png and 1.png, and day2 holds 2.png."""
    leaf_model.save("leaf.lineament")
    model = Path("leaf.lineament").resolve()
    for number, sample in enumerate(leaves(3, seed=2)):
        (folder := Path(f"day{1 + number // 2}")).mkdir(exist_ok=True)
        Image.fromarray(sample.image).save(folder / f"{number}.png")
    return lambda line: run(f"find -m {model} {line}")


def output_for(format):
    return Path("found" if FORMATS[format].file_a_shape else f"found{FORMATS[format].ending}")


def images_of(path):
    return [sample.image.name for sample in lineament.read_dataset(path)]


def stopped_after(count, monkeypatch, work):
    """Ctrl-C comes as one image more than `count` is begun."""
    left = iter(range(count, -1, -1))

    def stopping(*arguments):
        if not next(left):
            raise KeyboardInterrupt
        return result_of(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr("lineament.batch.find_all.result_of", stopping)
        assert work()[0] == 130


@pytest.mark.parametrize("has_ledger", [True, False])
@pytest.mark.parametrize("format", FILES)
def test_resuming_a_renamed_and_corrected_file_keeps_it_and_mixes_nothing(find, format, has_ledger):
    output = output_for(format)
    find(f"day1 --format {format} -o {output}")
    if not has_ledger:
        Path(LEDGER_NAME).unlink()
        output = output.rename(output.with_stem("renamed"))
    x = lineament.read_dataset(output).shapes[0, 0, 0]
    number = {"xml": f"'{x:.0f}'", "ss": f"{x - 90:.10g}"}.get(format, f"{x:.10g}")
    text = output.read_text().replace('"', "'") if format == "xml" else output.read_text()
    assert number in text
    output.write_text(text.replace(number, re.sub(r"[\d.]+", "17", number), 1).rstrip())
    corrected = lineament.read_dataset(output).shapes
    line = f"day1 day2 --format {format} -o {output} --resume"
    if has_ledger or format != "xml":  # Whole pixels hide so small a difference.
        assert "cannot resume" in find(f"{line} --effort 2")[2]
    if has_ledger or "scales" in FORMATS[format].holds:
        assert "scale" in find(f"{line} --scale 2")[2]
    assert find(line) == (0, "", "lineament: 1 image done, and 2 kept from before\n")
    assert images_of(output) == ["0.png", "1.png", "2.png"]
    np.testing.assert_array_equal(lineament.read_dataset(output).shapes[:2], corrected)


@pytest.mark.parametrize("format", ["jsonl", "csv", "tps", "coco", "pts"])
def test_an_output_may_be_moved_with_its_images_or_without(find, format, monkeypatch):
    output = output_for(format)
    Path("study").mkdir()
    for day in ("day1", "day2"):
        Path(day).rename(f"study/{day}")
    find(f"study/day1 --format {format} -o study/out/{output}")
    Path("study").rename("moved")
    assert (
        "0 images done" in find(f"moved/day1 --format {format} -o moved/out/{output} --resume")[2]
    )
    Path("moved/out").rename("archive")
    closing = find(f"moved/day1 moved/day2 --format {format} -o archive/{output} --resume")[2]
    assert "1 image done, and 2 kept" in closing


def test_a_file_that_took_another_outputs_name_is_not_taken_for_it(find):
    find("day1 -o a.csv")
    find("day1 -o other/b.csv --effort 2")
    Path("a.csv").write_text(Path("other/b.csv").read_text().replace("../", ""))
    assert "cannot resume" in find("day2 -o a.csv --resume")[2]


def test_a_csv_file_that_a_spreadsheet_saved_is_added_to_in_its_own_layout(find):
    find("day1 -o o.csv")
    header, *rows = Path("o.csv").read_text().replace(",", ";").splitlines()
    saved = "\ufeff" + "\r\n".join([f"notes;{header}", *(f"good;{row}" for row in rows[::-1])])
    Path("o.csv").write_bytes(saved.encode())
    assert find("day1 day2 -o o.csv --resume")[0] == 0
    assert Path("o.csv").read_bytes().startswith(saved.encode() + b"\r\n;day2/2.png;0;")
    assert images_of("o.csv") == ["1.png", "0.png", "2.png"]


@pytest.mark.parametrize("format", ["csv", "csv-long"])
def test_rows_that_are_added_to_a_file_with_decimal_commas_have_them_too(find, format):
    def as_saved(path):
        return re.sub(r"(\d)\.(\d)", r"\1,\2", Path(path).read_text().replace(",", ";"))

    options = f"--format {format} --scale 0.5"
    find(f"day1 day2 -o whole.csv {options}")
    find(f"day1 -o o.csv {options}")
    Path("o.csv").write_text(as_saved("o.csv"))
    assert find(f"day1 day2 -o o.csv {options} --resume")[0] == 0
    assert Path("o.csv").read_text() == as_saved("whole.csv")


@pytest.mark.parametrize("wrong", ["dya1", "day1/*.jpeg", "talk.mp4"])
@pytest.mark.parametrize("output", ["o.csv", "o.tps"])
def test_an_input_that_names_no_image_leaves_earlier_results_alone(find, wrong, output):
    Path("talk.mp4").write_text("a video")
    find(f"day1 -o {output}")
    before = Path(output).read_bytes()
    status, _, err = find(f"{wrong} -o {output}")
    assert (status, Path(output).read_bytes()) == (1, before)
    assert re.search(f"cannot read {re.escape(wrong)}: .* {output} is left as it was", err)
    find(f"{wrong} day2 -o {output}")
    assert Path(output).read_bytes() != before


def test_the_journal_that_an_earlier_release_left_is_taken_up(find):
    Path("out").mkdir()
    Path("out/.o.tps.unfinished.jsonl").write_text(find("day1")[1])
    assert "1 image done, and 2 kept" in find("day1 day2 -o out/o.tps --resume --scale 2")[2]
    assert {sample.scale for sample in lineament.read_dataset("out/o.tps")} == {2}
    assert images_of("out/o.tps") == ["0.png", "1.png", "2.png"]


def test_a_ledger_that_cannot_be_written_is_done_without(find):
    Path(LEDGER_NAME).mkdir()
    find("day1 -o o.csv")
    assert "cannot resume" in find("day1 day2 -o o.csv --resume --effort 2")[2]
    assert "1 image done, and 2 kept" in find("day1 day2 -o o.csv --resume")[2]


def test_forgetting_resume_and_pressing_ctrl_c_loses_nothing(find, monkeypatch):
    find("day2 -o o.tps")
    stopped_after(1, monkeypatch, lambda: find("day1 -o o.tps -j 1"))
    find("day1 -o o.tps --resume")
    assert images_of("o.tps") == ["2.png", "0.png", "1.png"]


@pytest.mark.parametrize("format", ["tps", "pts"])
def test_a_run_that_was_replacing_an_output_can_be_finished(find, format, monkeypatch):
    line = f"day1 --format {format} -o {output_for(format)} -j 1"
    find(line)
    stopped_after(1, monkeypatch, lambda: find(f"{line} --effort 2"))
    assert "cannot resume" in find(f"{line} --resume")[2]
    assert "1 image done, and 1 kept" in find(f"{line} --effort 2 --resume")[2]
    expected = [r.faces[0].points for r in lineament.find_all("day1", "leaf.lineament", effort=2)]
    assert np.abs(lineament.read_dataset(output_for(format)).shapes - expected).max() < 0.011


def test_a_landmark_file_is_resumed_and_gains_its_new_specimens(find, monkeypatch):
    Path("part.tps").write_text("".join(f"LM=0\nIMAGE=day1/{n}.png\nID={n}\n" for n in (0, 1)))
    stopped_after(1, monkeypatch, lambda: find("part.tps -o all.tps -j 1"))
    assert "1 image done, and 1 kept" in find("part.tps -o all.tps --resume")[2]
    lines = Path("all.tps").read_text().splitlines()
    Path("all.tps").write_text("\n".join([lines[0], "11 22", *lines[2:]]))
    with Path("part.tps").open("a") as file:
        file.write("LM=0\nIMAGE=day2/2.png\nID=2\n")
    assert "1 image done, and 2 kept" in find("part.tps -o all.tps --resume")[2]
    done = lineament.read_dataset("all.tps")
    assert [sample.identifier for sample in done.labelled] == ["0", "1", "2"]
    assert done[0].points[0, 0] == 11


def test_an_image_that_changed_after_its_record_is_counted(find):
    find("day1 -o o.csv")
    os.utime("o.csv", (0, Path("day1/0.png").stat().st_mtime + 1))
    os.utime("day1/1.png", (0, Path("o.csv").stat().st_mtime + 1))
    closing = find("day1 -o o.csv --resume")[2]
    assert f"1 image changed since an earlier run ({Path('day1/1.png')})" in closing


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("inputs", ["day1", "day2", "day1/*.png"])
@posix_only
def test_no_image_is_written_over_by_any_link(find, link, inputs):
    image = Path("day1/0.png").read_bytes()
    for name in ("o.jsonl", "o.tps"):
        link("day1/0.png", name)
        assert "refusing" in find(f"{inputs} -o {name}")[2]
    assert Path("day1/0.png").read_bytes() == image


@pytest.mark.parametrize("format", ["csv", "tps"])
@posix_only
def test_links_and_pipes_are_written_through(find, format):
    Path("store").mkdir()
    Path(f"o.{format}").symlink_to(f"store/o.{format}")
    find(f"day1 -o o.{format}")
    assert images_of(f"store/o.{format}") == images_of(f"o.{format}") == ["0.png", "1.png"]
    os.mkfifo(pipe := Path(f"pipe.{format}"))
    with ThreadPoolExecutor(1) as pool:
        heard = pool.submit(pipe.read_text)
        assert find(f"day1 -o {pipe}")[0] == 0
    assert heard.result() == find(f"day1 --format {format}")[1]


@pytest.mark.parametrize("name", ["o.csv", "o.tps"])
@posix_only
def test_a_second_run_to_one_output_is_refused(find, name):
    Path(f"link-{name}").symlink_to(name)
    with sole_writer(Path(name).resolve()):
        assert "another run" in find(f"day1 -o link-{name}")[2]
    assert not Path(name).exists()


def test_a_locked_target_costs_no_result(find, monkeypatch):
    def locked(*arguments):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", locked)
        assert "o.new.tps" in find("day1 -o o.tps")[2]
    assert "0 images done" in find("day1 -o o.tps --resume")[2]
    assert Path("o.tps").read_text() == Path("o.new.tps").read_text()


def test_overlays_are_neither_inputs_nor_stale_nor_in_a_photos_place(find):
    shutil.copy("photo.jpg", "day1/0.landmarks.jpg")
    for _ in range(2):
        inputs = " ".join(map(str, sorted(Path("day1").glob("[!.]*"))))
        assert find(f"{inputs} --draw day1")[1].count("\n") == 3
    assert Path("day1/0.landmarks.jpg").read_bytes() == Path("photo.jpg").read_bytes()
    assert len(list(Path("day1").glob("*.jpg"))) == 4
    _, out, err = find("day1")
    assert (out.count("\n"), "4 other files passed over" in err) == (2, True)
    Path("day1/1.png").write_text("damaged")
    find("day1 --draw day1")
    assert not Path("day1/1.landmarks.jpg").exists()


@pytest.mark.parametrize("name", ["o.csv", "o.tps"])
def test_resuming_draws_the_overlays_that_are_lacking(find, name):
    shutil.copy("day2/2.png", "day2/0.png")
    find(f"day2/0.png -o {name} --draw seen")
    first = Path("seen/0.landmarks.jpg").read_bytes()
    find(f"day1/1.png -o {name} --resume")
    find(f"day1 day2/0.png -o {name} --draw seen --resume")
    names = {path.name for path in Path("seen").glob("*.jpg")}
    assert names == {"0.landmarks.jpg", "0.landmarks-2.jpg", "1.landmarks.jpg"}
    assert Path("seen/0.landmarks.jpg").read_bytes() == first


def test_a_folder_of_shapes_drops_stale_ones_and_keeps_corrected_ones(find):
    pair = np.hstack([lineament.read_image(f"day1/{number}.png") for number in (0, 1)])
    Image.fromarray(pair).save("day2/2.png")
    line = "day2 --format pts -o day2"
    find(line)
    assert images_of("day2") == ["2.png", "2.png"]
    find(f"{line} --max-faces 1")
    assert images_of("day2") == ["2.png"]
    corrected = Path("day2/2.pts").read_text() + "# checked\n"
    Path("day2/2.pts").write_text(corrected)
    assert "refusing" in find(line)[2]
    assert "0 images done" in find(f"{line} --max-faces 1 --resume")[2]
    assert Path("day2/2.pts").read_text() == corrected


@pytest.mark.parametrize("format", FORMATS)
@posix_only
def test_the_closing_line_counts_all_that_could_be_missed(run, find, format):
    line = f"day2 --format {format} -o {output_for(format)}"
    blank = Image.new("L", (180, 180), 128)
    blank.save("day2/stack.tif", save_all=True, append_images=[blank, blank])
    Path("day2/raw.cr2").touch()
    Path("day2/more").symlink_to("../day1")
    status, _, closing = find(line)
    assert status == 0
    assert closing == (
        "lineament: 2 images done; 2 other files passed over (first day2/more); "
        "2 further pages left out (first day2/stack.tif); "
        "1 fit with confidence under 0.5 (day2/stack.tif)\n"
    )
    assert "2 images with no object" in run(f"find {line}")[2]


@posix_only
def test_a_name_that_the_format_cannot_hold_is_refused_before_the_work(find, monkeypatch):
    Path("day2/2.png").rename("day2/two\nlines.png")
    monkeypatch.delattr("lineament.batch.find_all.result_of")
    assert "cannot hold" in find("day1 day2 -o o.tps")[2]


@posix_only
def test_a_redirected_stdout_reads_back_on_its_own_images(run):
    Path("day").mkdir()
    shutil.copy("photo.jpg", "day/photo.jpg")
    with Path("day.jsonl").open("w") as file:
        subprocess.run([*COMMAND, "find", "."], cwd="day", stdout=file, check=True)
    assert lineament.read_dataset("day.jsonl")[0].image.samefile("day/photo.jpg")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("line", ["find photo.jpg --format tps", "track .", "info"])
def test_a_full_stdout_gets_one_line(run, line):
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([*COMMAND, *line.split()], stdout=full, **TO_STDERR)
    assert ended.returncode == 1
    assert ended.stderr.endswith("lineament: cannot write stdout: No space left on device\n")
    assert "Error" not in ended.stderr


def test_results_are_utf8_whatever_stdout_is(run):
    Path("Zoë").mkdir()
    shutil.copy("photo.jpg", "Zoë")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    out = subprocess.check_output([*COMMAND, "track", "Zoë", "--format", "csv"], env=ascii_only)
    assert out.decode().splitlines()[1].startswith("Zoë,0,")


@pytest.mark.parametrize("format", ["csv", "tps", "coco"])
@posix_only
def test_memory_does_not_grow_with_the_output(run, face, format, monkeypatch):
    def peak(count):
        names = [f"{number}.jpg" for number in range(count)]
        tracemalloc.start()
        lineament.find_to_file(names, f"{count}/{output_for(format)}", format=format, jobs=1)
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return held

    for number in range(200):
        Path(f"{number}.jpg").symlink_to("photo.jpg")
    monkeypatch.setattr(
        "lineament.batch.find_all.result_of", lambda _, __, task: Result(task.image, [face])
    )
    peak(5)
    assert peak(200) - peak(130) < 70 * face.points.nbytes / 2
