"""`scripts/benchmark --write` with made-up sections, and how it counts faces."""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from lineament import Scene

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")

SECTIONS = """
import os
def good(data):
    os.system("echo installing")
    print("| 2× |", data.name)
def bad(data):
    print("half a table")
    os._exit(3)
"""
PAGE = (
    "Before\n<!-- begin bad -->\nold bad\n<!-- end bad -->\n"
    "Between\n<!-- begin good -->\nold good\n<!-- end good -->\nAfter\n"
)


@pytest.fixture
def runner(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("run")


@pytest.fixture
def page(runner, monkeypatch, tmp_path):
    (tmp_path / "made_up.py").write_text(SECTIONS, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    sections = {
        "bad": runner.Section("made_up:bad", timed=False),
        "good": runner.Section("made_up:good"),
    }
    monkeypatch.setattr(runner, "SECTIONS", sections)
    monkeypatch.setattr(runner, "COMMAND", ["true"])
    monkeypatch.setattr(runner, "PRINTED", tmp_path / "results")
    monkeypatch.setattr(runner, "PAGE", tmp_path / "page.md")
    runner.PAGE.write_text(PAGE, encoding="utf-8")
    return runner.PAGE


def test_a_failed_section_keeps_its_old_tables_and_stops_no_other(runner, page, capsys):
    with pytest.raises(SystemExit, match=r"failed: bad$"):
        runner.main([str(page.parent), "--write"])
    written = page.read_text(encoding="utf-8")
    before, after = PAGE.split("old good")
    assert written.startswith(f"{before}\n| 2× | {page.parent.name}\n\n*Processor: ")
    assert written.endswith(after)
    assert "old good" not in written
    assert "half a table" in capsys.readouterr().out

    runner.main([str(page.parent), "--write", "--only", "good"])
    assert page.read_text(encoding="utf-8") == written


def test_the_page_is_written_only_on_request_and_only_with_the_defaults(runner, page, capsys):
    runner.main([str(page.parent), "--only", "good"])
    with pytest.raises(SystemExit):
        runner.main([str(page.parent), "--write", "--part", "tune"])
    assert "drop --write" in capsys.readouterr().err
    assert page.read_text(encoding="utf-8") == PAGE


def test_a_page_with_no_place_for_a_section_is_refused_before_any_work(runner, page, capsys):
    page.write_text(PAGE.replace("<!-- end good -->", ""), encoding="utf-8")
    with pytest.raises(SystemExit):
        runner.main([str(page.parent), "--write"])
    assert "<!-- end good -->" in capsys.readouterr().err
    assert not runner.PRINTED.exists()


def test_the_manual_has_a_place_for_every_section(runner):
    assert [name for name in runner.SECTIONS if not runner.page.has_place(runner.PAGE, name)] == []


def test_a_face_in_a_photo_with_no_labelled_one_is_false(runner, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "recipes")
    tally = import_module("finding").tally
    box = [0.0, 0.0, 40.0, 40.0]
    assert tally([box], Scene("a.jpg", np.zeros((0, 4))), 32) == (0, 1, 0)
    assert tally([box, box], Scene("a.jpg", np.array([box])), 32) == (1, 1, 1)
