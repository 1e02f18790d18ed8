"""Install each peer into a virtual environment of its own, since their needs conflict.

They go in `.peers` beside this file, or in the folder that LINEAMENT_PEERS names. Their untimed
results are kept there too, in `results`.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(os.environ.get("LINEAMENT_PEERS") or Path(__file__).parent / ".peers")
RESULTS = ROOT / "results"
DLIB_MODEL = Path("/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
OPENCV_HEADERS = Path("/usr/include/opencv4")
STASM_FLAGS = f"-O3 -DNDEBUG -I{OPENCV_HEADERS} -include opencv2/imgproc/types_c.h"

PIP_STEPS = {
    "deeplabcut": [["--no-compile", "deeplabcut==3.0.2", "torch==2.14.1", "torchvision==0.29.1"]],
    "dlib": [["dlib-bin", "numpy", "opencv-python-headless"]],
    "mediapipe": [["mediapipe==0.10.21"]],
    "stasm": [
        ["numpy", "opencv-python-headless", "setuptools", "wheel"],
        ["--no-build-isolation", "stasm==2.0.2"],
    ],
}
DEBIAN_PACKAGES = {
    "dlib": ("libdlib-data", DLIB_MODEL),
    "mediapipe": ("libgl1", Path("/usr/share/doc/libgl1")),
    "stasm": ("libopencv-dev", OPENCV_HEADERS),
}


def python_for(tool: str) -> Path:
    """The interpreter that has `tool`, installing it first if need be."""
    if tool not in PIP_STEPS:
        return Path(sys.executable)
    python = ROOT / tool / "bin" / "python"
    installed = ROOT / tool / "installed"
    if not installed.exists():
        import fcntl  # Windows has none, and the tests and a recipe import this file.

        ROOT.mkdir(parents=True, exist_ok=True)
        with (ROOT / "installing.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Sections that run side by side take turns.
            if not installed.exists():
                _install(tool, python)
                installed.touch()
    return python


def _install(tool: str, python: Path) -> None:
    print(f"Installing {tool} into {ROOT / tool}", file=sys.stderr)
    if tool in DEBIAN_PACKAGES:
        _install_debian_package(*DEBIAN_PACKAGES[tool])
    subprocess.run([sys.executable, "-m", "venv", ROOT / tool], check=True)
    environment = os.environ | {"CFLAGS": STASM_FLAGS, "CXXFLAGS": STASM_FLAGS}
    for step in PIP_STEPS[tool]:
        subprocess.run([python, "-m", "pip", "install", "-q", *step], check=True, env=environment)


def _install_debian_package(package: str, evidence: Path) -> None:
    if evidence.exists():
        return
    if os.geteuid() != 0:
        sys.exit(f"The benchmark needs a system package: sudo apt-get install {package}")
    subprocess.run(["apt-get", "update", "-qq"], check=True)
    subprocess.run(["apt-get", "install", "-y", "-qq", package], check=True)
