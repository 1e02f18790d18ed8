"""The cache of compiled kernels, the very first run, and `lineament compile`."""

import compileall
import importlib
import json
import os
import pickle
import pkgutil
import platform
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numba
import numpy as np
import pytest
from synthetic import leaves, write_folder

import lineament
from lineament.cli import first_run
from lineament.core import kernel_cache
from lineament.core.fingerprint import fingerprint
from lineament.core.jit import Kernel, inner, kernel
from lineament.core.targets import portable_target
from lineament.fitting.fused import run_stages

PACKAGE = Path(lineament.__file__).parent
# Prints a result of two small kernels, and how many had to be compiled.
PROBE = """
import numpy as np
from lineament.core.geometry import bounding_box, invert
print(bounding_box(invert(np.eye(2, 3) * 2)[:, :2].copy()))
print(sum(len(kernel.stats.cache_misses) for kernel in (bounding_box, invert)))
"""


def python(*arguments, cwd=None, **settings):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={k: str(v) for k, v in (os.environ | settings).items() if v is not None},
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    return done


def compiled_by_probe(before="", **settings):
    result, count = python("-c", before + PROBE, **settings).stdout.splitlines()
    assert result.replace("-", "") == "(0.0, 0.0, 0.5, 0.5)"
    return int(count)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "POLICY", kernel_cache.Policy())
    return tmp_path / "lineament"


def double(number):
    return 2 * number


def was_compiled(argument=21):
    fresh = kernel(double)
    assert fresh(argument) == 2 * argument
    return bool(fresh.stats.cache_misses)


def test_each_type_of_argument_is_compiled_once(folder):
    assert [was_compiled(value) for value in (21, 21, 0.25, 0.25, 21)] == [1, 0, 1, 0, 0]
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:4],
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
    ],
    ids=["empty", "header", "half", "zeros", "one bit"],
)
def test_a_damaged_file_is_rebuilt(folder, damage):
    assert was_compiled()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert was_compiled()
    assert not was_compiled()


def test_a_folder_that_cannot_be_written_is_still_read(folder, monkeypatch):
    assert was_compiled()

    def refuse(**_):
        raise OSError("read-only file system")

    monkeypatch.setattr(kernel_cache, "TemporaryFile", refuse)
    assert not was_compiled()
    assert was_compiled(0.25)
    assert kernel_cache.POLICY.unsaved == ["double"]


def test_the_fingerprint_follows_callees_and_constants_into_other_modules():
    def built(gain=2, table=(1, 2), body="x * GAIN + TABLE[0]", unused=0):
        other = types.ModuleType("other")
        vars(other).update(GAIN=gain, TABLE=np.array(table), UNUSED=unused, inner=inner)
        exec(f"@inner\ndef callee(x): return {body}", vars(other))
        return fingerprint(
            kernel(eval("lambda x: other.callee(x)", {"other": other, "__name__": "own"}))
        )

    assert built() == built(unused=1)
    edits = {built(), built(gain=3), built(gain=2.0), built(table=(1, 3)), built(body="x * GAIN")}
    assert len(edits) == 5


def test_a_cache_in_the_package_survives_moving_it_and_dropping_its_source(tmp_path):
    def copy(source, name, *left_out):
        shutil.copytree(
            source, tmp_path / name / "lineament", ignore=shutil.ignore_patterns(*left_out)
        )
        return {"PYTHONPATH": tmp_path / name, "NUMBA_CACHE_DIR": None, "cwd": tmp_path}

    assert compiled_by_probe(**copy(PACKAGE, "built", "__pycache__", "weights")) == 2
    compileall.compile_dir(tmp_path / "built" / "lineament" / "core", quiet=1, legacy=True)
    compileall.compile_file(tmp_path / "built" / "lineament" / "__init__.py", quiet=1, legacy=True)
    moved = copy(tmp_path / "built" / "lineament", "moved", "*.py")
    assert compiled_by_probe("import sys; sys.frozen = True", **moved) == 0


def test_a_portable_cache_is_used_with_no_setting(tmp_path):
    from llvmlite import binding

    target = portable_target(platform.machine())
    if not target or (
        target.needs and not target.runs_with(binding.get_host_cpu_features().flatten())
    ):
        pytest.skip("this processor cannot run portable kernels")
    aim = "from lineament.cli.compile import _aim_at_portable_target as aim; aim()"
    assert compiled_by_probe(aim, NUMBA_CACHE_DIR=tmp_path) == 2
    assert compiled_by_probe(NUMBA_CACHE_DIR=tmp_path) == 0
    if target.needs:
        assert compiled_by_probe(NUMBA_CACHE_DIR=tmp_path, NUMBA_ENABLE_AVX=0) == 2


@pytest.mark.parametrize("frozen", [False, True])
def test_a_first_run_says_where_the_kernels_go(folder, frozen, monkeypatch, capsys):
    started = []
    monkeypatch.setattr(sys, "frozen", frozen, raising=False)
    monkeypatch.setattr(first_run, "core_count", lambda: 2)
    monkeypatch.setattr(first_run.atexit, "register", lambda _: None)
    helper = types.SimpleNamespace(wait=None, kill=None)
    monkeypatch.setattr(subprocess, "Popen", lambda command, **_: started.append(command) or helper)
    kernel_cache.POLICY.on_miss = first_run._FirstRun(first_run._PROGRAMS).on_miss
    assert was_compiled(1)
    assert was_compiled(1.5)
    (message,) = capsys.readouterr().err.splitlines()
    assert f"Later runs will find them in {folder}" in message
    assert len(started) == (0 if frozen else 2)


def test_a_first_run_says_if_nothing_can_be_kept(folder, capsys):
    folder.touch()  # A file is in the way.
    kernel_cache.POLICY.on_miss = first_run._FirstRun(first_run._PROGRAMS).on_miss
    assert was_compiled()
    assert "Every run will" in capsys.readouterr().err


def test_what_is_compiled_ahead_is_what_a_fit_needs(portrait):
    assert lineament.find(portrait)[0].pose
    kernels = list(first_run._PROGRAMS)
    before = [set(one.overloads) for one in kernels]
    for program in first_run._PROGRAMS.values():
        exec(program)
    assert [set(one.overloads) for one in kernels] == before


def test_a_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(run_stages)) is run_stages


def test_a_first_find_compiles_nothing_twice_and_a_second_nothing(tmp_path, portrait_path, face):
    code = """
import sys
from numba.core import event
from lineament.cli import first_run, main
first_run.core_count = lambda: 2
with event.install_recorder("numba:compile") as seen:
    try:
        sys.argv.insert(1, "find")
        main()
    finally:
        print(*{e.data["dispatcher"].__name__ for _, e in seen.buffer}, sep=",")
"""
    first, second = (python("-c", code, portrait_path, NUMBA_CACHE_DIR=tmp_path) for _ in range(2))
    result, compiled = first.stdout.splitlines()
    assert np.abs(json.loads(result)["faces"][0]["points"] - face.points).max() < 0.5
    assert "convolve" in compiled
    assert not {"run_stages", "solve"} & set(compiled.split(","))  # The helpers did those.
    assert "compiling" in first.stderr
    assert second.stdout.splitlines() == [result, ""]
    assert "compiling" not in second.stderr


def kernels_that_python_calls():
    """Those that a plain function names, or that no kernel does."""
    kernels = set()
    named_by = {"python": set(), "kernel": set()}

    def names_in(code):
        nested = (names_in(c) for c in code.co_consts if isinstance(c, types.CodeType))
        return set(code.co_names).union(*nested)

    for found in pkgutil.walk_packages(lineament.__path__, "lineament."):
        try:
            module = vars(importlib.import_module(found.name))
        except ModuleNotFoundError:  # An extra is not installed.
            continue
        kernels |= {value for value in module.values() if isinstance(value, Kernel)}
        classes = [vars(value).values() for value in module.values() if isinstance(value, type)]
        for value in [*module.values(), *(member for members in classes for member in members)]:
            function = getattr(value, "py_func", value)
            if isinstance(function, types.FunctionType) and function.__module__ == found.name:
                named = (module.get(name) for name in names_in(function.__code__))
                caller = "python" if function is value else "kernel"
                named_by[caller] |= {one for one in named if isinstance(one, Kernel)}
    return {
        f"{k.__module__}.{k.__name__}" for k in named_by["python"] | kernels - named_by["kernel"]
    }


AFTER_COMPILE = """
import contextlib, gc, json, sys
from lineament.cli import main
from lineament.core.jit import Kernel

def loaded_by(commands):
    for command in commands:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                main(command.split())
        except SystemExit as stop:
            assert not stop.code, command
    kernels = [one for one in gc.get_objects() if type(one) is Kernel]
    return {f"{k.__module__}.{k.__name__} {types}" for k in kernels for types in k.overloads}

rehearsed = loaded_by(["compile"])
print(json.dumps([sorted(rehearsed), sorted(loaded_by(sys.argv[1:]) - rehearsed)]))
"""


def test_nothing_is_left_to_compile_after_the_command(tmp_path, portrait, portrait_path):
    """If this fails for a new kernel, have `cli/rehearsal.py` use it."""
    pytest.importorskip("av")
    from lineament.images.video import video_writer

    shutil.copy(portrait_path, tmp_path / "photo.jpg")
    write_folder(tmp_path / "leaves", leaves(12, seed=0))
    with video_writer(tmp_path / "talk.mp4") as add:
        for number in range(3):
            add(portrait, number / 10)
    commands = [
        "find photo.jpg --any-rotation --effort 2 --covariance --draw drawn",
        "find photo.jpg --min-face 0.01 -o faces.csv",
        *(f"find photo.jpg -m {name}" for name in ("deep68", "stasm77", "basm68")),
        "find photo.jpg --measures --meshes heads",
        "crop photo.jpg -o crops --template ffhq",
        "track talk.mp4 --draw tracked.mp4 --show mesh,eyes --effort 2",
        "track talk.mp4 --boxes --draw boxes.mp4",
        "train leaves -o leaf.lineament",
        "evaluate leaves -m leaf.lineament",
        "find leaves -m leaf.lineament",
    ]
    rehearsed, later = json.loads(python("-c", AFTER_COMPILE, *commands, cwd=tmp_path).stdout)
    assert later == []
    wanted = kernels_that_python_calls()
    assert len(wanted) > 40
    assert wanted - {line.split()[0] for line in rehearsed} == set()
