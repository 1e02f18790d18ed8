"""Trains DeepLabCut for a given time, and runs it. This runs in DeepLabCut's own interpreter.

It reads JSON: the points' names, rows of image and points to train on, the images to test on, and
the seconds. Its last line of output is JSON: the points found, the milliseconds that an image took,
and the steps of training.
"""

import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import deeplabcut
import numpy as np
import pandas as pd
import torch
import yaml
from deeplabcut import pose_estimation_pytorch as engine

_SCORER = "scorer"
# DeepLabCut's advice for a CPU: one image a step, with the backbone's batch statistics frozen, and
# its default rate of 5e-4 for eight images scaled by the root of that.
_SETTINGS = {
    "model.backbone.model_name": "resnet50",
    "model.backbone.freeze_bn_stats": True,
    "runner.optimizer.params.lr": 5e-4 / 8**0.5,
}
_SLOWER_FROM = 0.8  # Of the time. As at its own first milestone, the rate then falls to a fifth.


def main():
    names, labelled, images, seconds = json.load(sys.stdin)
    with tempfile.TemporaryDirectory() as folder:
        config = _project(Path(folder), names, labelled)
        count = len(labelled)
        split = {"trainIndices": [list(range(count))], "testIndices": [[count]]}
        deeplabcut.create_training_dataset(config, Shuffles=[1], userfeedback=False, **split)
        snapshot = Path(folder, "snapshot.pt")
        steps = _train(config, seconds, snapshot)
        runner = engine.get_pose_inference_runner(
            engine.DLCLoader(config, shuffle=1).model_cfg, snapshot
        )
        found = []
        times = []
        for path in images:
            pixels = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)
            began = time.perf_counter()
            (result,) = runner.inference([pixels])
            times.append(1000 * (time.perf_counter() - began))
            found.append(result["bodyparts"][0, :, :2].tolist())
    print("\n" + json.dumps([found, np.median(times), steps]))


def _project(folder, names, labelled):
    """Its configuration file. DeepLabCut must set an image aside, so it gets a spare copy."""
    frames = folder / "labeled-data" / "video"
    frames.mkdir(parents=True)
    labelled = [*labelled, labelled[0]]
    index = []
    for number, (path, _) in enumerate(labelled):
        link = frames / f"img{number:04}{Path(path).suffix}"
        link.symlink_to(path)
        index.append(link.relative_to(folder).parts)
    columns = [[_SCORER], names, ["x", "y"]]
    pd.DataFrame(
        [np.ravel(points) for _, points in labelled],
        pd.MultiIndex.from_tuples(index),
        pd.MultiIndex.from_product(columns, names=["scorer", "bodyparts", "coords"]),
    ).to_hdf(frames / f"CollectedData_{_SCORER}.h5", key="df_with_missing")
    settings = {
        "Task": "mouse",
        "scorer": _SCORER,
        "date": "Jan1",
        "project_path": str(folder),
        "engine": "pytorch",
        "video_sets": {str(folder / "video.mp4"): {"crop": "0, 1, 0, 1"}},
        "bodyparts": names,
        "TrainingFraction": [round(1 - 1 / len(labelled), 2)],
        "iteration": 0,
        "default_net_type": "resnet_50",
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(settings), "utf-8")
    return str(folder / "config.yaml")


def _train(config, seconds, snapshot):
    """DeepLabCut counts epochs, so its loop gives way to one that watches the clock."""
    steps = []

    def fit(runner, loader, *_, **__):
        runner.model.train()
        rate = runner.optimizer.param_groups[0]["lr"]
        began = time.perf_counter()
        for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
            steps.append(runner.step(batch, "train"))
            spent = (time.perf_counter() - began) / seconds
            if spent >= 1:
                break
            for group in runner.optimizer.param_groups:
                group["lr"] = rate / 5 if spent > _SLOWER_FROM else rate
        torch.save({"model": runner.model.state_dict()}, snapshot)

    engine.TrainingRunner.fit = fit
    deeplabcut.train_network(config, device="cpu", batch_size=1, pytorch_cfg_updates=_SETTINGS)
    return len(steps)


if __name__ == "__main__":
    main()
