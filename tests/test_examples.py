"""The example scripts, on a newcomer's inputs and mistakes."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lineament
from lineament.images.video import video_writer

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def example(line):
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(str(EXAMPLES / sys.argv[0]))

    return example


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_face_that_the_edge_of_a_photo_cuts_in_half_is_blurred(example, portrait, mode):
    half = Image.fromarray(portrait[:300, :220]).convert(mode)
    half.save("half.png")
    example("blur.py half.png blurred.png --threshold 0.5")
    before = np.asarray(half.convert("L"), float)
    after = lineament.read_image("blurred.png", grey=True).astype(float)
    eye = np.s_[92:110, 192:214]
    assert after[eye].std() < before[eye].std() / 3
    assert np.abs(after[260:] - before[260:]).max() <= 1


def test_a_folder_is_not_blurred_into_one_photo(example, capsys):
    for name in ("a.png", "b.png"):
        Image.new("RGB", (64, 64)).save(name)
    with pytest.raises(SystemExit):
        example("blur.py . out.png")
    assert "several pictures" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("blur.py absent.jpg out.png", "absent.jpg"),
        ("blur.py wall.png out.xyz", "out.xyz"),
        ("blur.py wall.png wall.png", "exists already"),
        ("glasses.py absent.jpg out.png", "absent.jpg"),
        ("glasses.py wall.png out.png", "no face"),
        ("retouch.py wall.png out.png", "no face"),
        ("recolour.py wall.png out.png", "no face"),
    ],
)
def test_a_mistake_gets_a_message_and_no_file(example, line, cause, capsys, tmp_path):
    Image.new("RGB", (64, 64)).save("wall.png")
    with pytest.raises(SystemExit):
        example(line)
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["wall.png"]


@pytest.mark.parametrize("script", ["glasses.py", "retouch.py", "recolour.py"])
@pytest.mark.parametrize("output", ["out", "photo.png/out.png"])
def test_an_output_that_cannot_be_written_gets_a_message(example, portrait, script, output, capsys):
    Image.fromarray(portrait).save("photo.png")
    with pytest.raises(SystemExit):
        example(f"{script} photo.png {output}")
    assert f"cannot write {output}" in capsys.readouterr().err


@pytest.mark.parametrize("script", ["glasses.py", "retouch.py", "recolour.py"])
def test_the_photo_is_not_overwritten_under_another_name(example, portrait, script, capsys):
    Image.fromarray(portrait).save("photo.png")
    Path("same.png").hardlink_to("photo.png")
    with pytest.raises(SystemExit):
        example(f"{script} photo.png same.png")
    assert "would overwrite the photo" in capsys.readouterr().err


def test_the_interview_says_how_to_get_pandas(example, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(SystemExit, match="pip install pandas"):
        example("interview.py talk.mp4 results")


def test_the_interview_reads_its_table_after_a_spreadsheet_saved_it(example, portrait, capsys):
    pytest.importorskip("pandas")
    pytest.importorskip("av")
    with video_writer(Path("talk.mp4")) as add:
        for number in range(3):
            add(portrait[:256, 100:356], number / 5)
    example("interview.py talk.mp4 results")
    printed = capsys.readouterr().out
    table = Path("results/talk.csv")
    text = table.read_text()
    table.write_text(re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")), "utf-8-sig")
    example("interview.py talk.mp4 results")
    assert capsys.readouterr().out == printed
    table.write_text(text.replace(",", "\t"))
    with pytest.raises(SystemExit):
        example("interview.py talk.mp4 results")
    assert "talk.csv" in capsys.readouterr().err
