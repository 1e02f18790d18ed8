"""Writing one file safely, and sharing threads out."""

import ntpath
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lineament import LineamentError
from lineament.core.files import (
    common_folder,
    relative_path,
    remove_leftovers,
    replace_each,
    replacing,
    write_atomically,
)
from lineament.core.locks import sole_writer
from lineament.core.parallel import in_order

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's links and pipes")


@posix_only
def test_a_link_is_written_through_and_the_mode_is_kept(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o640)
    link.symlink_to(file)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert file.read_text() == "new"
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
    assert set(tmp_path.iterdir()) == {file, link}


@posix_only
def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        heard = pool.submit(pipe.read_bytes)
        write_atomically(pipe, b"hello")
    assert heard.result() == b"hello"
    assert pipe.is_fifo()


def test_a_finished_file_is_kept_when_its_target_is_locked(tmp_path, monkeypatch):
    def locked(*arguments):
        raise PermissionError(13, "Permission denied")

    (target := tmp_path / "faces.csv").write_text("old")
    monkeypatch.setattr(os, "replace", locked)
    for text, name in [("first", "faces.new.csv"), ("second", "faces.new-2.csv")]:
        with pytest.raises(LineamentError, match=f"kept as .*{name}"):
            write_atomically(target, text.encode())
        assert (tmp_path / name).read_text() == text
    assert target.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


def test_only_the_leftovers_of_dead_runs_are_removed(tmp_path):
    for name in (".0123456789ab.partial", ".ba9876543210.lock", ".mine.partial"):
        (tmp_path / name).touch()
    with replacing(tmp_path / "live") as file:
        file.write(b"whole")
        remove_leftovers(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"live", ".mine.partial"}


def test_a_file_has_one_writer(tmp_path):
    with (
        sole_writer(tmp_path / "a.csv"),
        sole_writer(tmp_path / "b.csv"),
        pytest.raises(LineamentError, match="another run"),
        sole_writer(tmp_path / "a.csv"),
    ):
        pass
    assert not list(tmp_path.iterdir())


def test_paths_on_two_windows_drives_stay_absolute(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "path", ntpath)
        patch.setattr(os, "sep", "\\")
        near = relative_path(r"C:\photos\a.jpg", r"C:\out")
        far = relative_path(r"D:\photos\a.jpg", r"C:\out")
        top = common_folder([Path(r"C:\photos"), Path(r"D:\photos")])
    assert (near, far, top) == ("../photos/a.jpg", "D:/photos/a.jpg", None)


def threads_inside(item):
    return set(in_order(lambda _: threading.get_ident(), range(50), 4))


def test_pools_do_not_nest():
    assert set().union(*in_order(threads_inside, range(9), 1)) == {threading.get_ident()}
    assert len(set().union(*in_order(threads_inside, range(9), 2))) <= 2


def test_a_lone_item_may_use_all_the_threads():
    meeting = threading.Barrier(3, timeout=30)
    (places,) = in_order(lambda _: list(in_order(lambda _: meeting.wait(), range(3))), [0], 3)
    assert sorted(places) == [0, 1, 2]


def test_many_files_appear_whole_and_a_failure_leaves_nothing_of_its_own(tmp_path):
    (tmp_path / "old").write_bytes(b"before")

    def failing():
        yield b"half"
        remove_leftovers(tmp_path)
        assert len(list(tmp_path.glob(".*.partial"))) == 1
        raise LineamentError("refused")

    names = ["a", "old", "sub/b", "c"]
    files = [(tmp_path / name, [name.encode(), b"!"]) for name in names]
    with pytest.raises(LineamentError, match="refused"):
        replace_each([*files, (tmp_path / "d", failing())])
    left = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {path: b"".join(pieces) for path, pieces in files}
