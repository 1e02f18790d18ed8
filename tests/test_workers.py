"""Long runs of the command, which go on in forked processes."""

import json
import os
import signal
import subprocess
import sys

import pytest
from PIL import Image

import lineament
from lineament.batch.workers import on_all_cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
PROGRAM = """
import itertools, os, signal, sys
from lineament.batch import workers
from lineament.core.errors import LineamentError
workers.POLICY.may_fork = True
workers.core_count = lambda: 2

def square(number):
    if number == 200 and sys.argv[1] == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if number == 200 and sys.argv[1] == "refused":
        raise LineamentError("no 200")
    return number**2

numbers = itertools.count() if sys.argv[1] == "endless" else range(300)
try:
    for row in workers.on_all_cores(square, lambda *both: (*both, os.getpid()), numbers, None):
        print(*row, flush=True)
except LineamentError as error:
    sys.exit(str(error))
"""


def started(how):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([sys.executable, "-c", PROGRAM, how], **pipes)


def test_processes_take_over_from_threads_and_keep_the_order():
    with started("whole") as run:
        output, errors = run.communicate(timeout=60)
    rows = [list(map(int, line.split())) for line in output.splitlines()]
    assert [row[:2] for row in rows] == [[n, n**2] for n in range(300)]
    assert rows[0][2] == run.pid != rows[-1][2]
    assert (run.returncode, errors) == (0, "")


@pytest.mark.parametrize(("how", "message"), [("killed", "fewer --jobs"), ("refused", "no 200")])
def test_a_fault_in_a_process_ends_the_run_with_one_line(how, message):
    with started(how) as run:
        (line,) = run.communicate(timeout=60)[1].splitlines()
    assert message in line


def test_no_process_outlives_a_killed_run():
    with started("endless") as run:
        while int(run.stdout.readline().split()[2]) == run.pid:
            pass
        run.kill()
        run.communicate(timeout=60)  # The pipes close only once every process has ended.
    assert run.returncode == -signal.SIGKILL


def test_the_library_does_not_fork_its_caller():
    makers = on_all_cores(str, lambda *_: os.getpid(), range(300), 2)
    assert set(makers) == {os.getpid()}


def test_a_long_run_of_the_command_writes_and_counts_what_the_library_does(tmp_path, portrait):
    face = tmp_path / "face.jpg"
    Image.fromarray(portrait[40:220, 135:315]).save(face)
    images = [str(face)] * 100 + [str(tmp_path / "gone.jpg")]
    command = [sys.executable, "-m", "lineament", "find", "-j2", *images]
    run = subprocess.run(command, capture_output=True, encoding="utf-8")
    summary = lineament.find_to_file(images[-2:], tmp_path / "own.jsonl")
    found, failed = (tmp_path / "own.jsonl").read_text("utf-8").splitlines()
    assert len(json.loads(found)["faces"]) == 1
    assert run.stdout.splitlines() == [found] * 100 + [failed]
    assert run.stderr.endswith(str(summary).replace("2 images", "101 images") + "\n")
    assert run.returncode == 1
