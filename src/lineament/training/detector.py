"""The face detector in PyTorch: its layers, its loss, and its export for `cv2.dnn`."""

import math
from pathlib import Path

import numpy as np
import torch
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from lineament.detection import network as net
from lineament.progress import Progress, silent
from lineament.training.detector_views import RECORD, DetectorViews
from lineament.training.rounds import learn
from lineament.training.settings import Schedule

_INPUT_GAIN = 1 / 64
_HARD_NEGATIVES = 3  # For each positive cell.


class Layer(nn.Module):
    """A convolution and a batch norm, which export folds together, then a ReLU."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.size, self.stride, self.pads = size, stride, ((size - 1) // 2, size // 2)
        self.convolution = nn.Conv2d(
            inputs, outputs, size, stride, size // 2 * (size % 2), bias=False
        )
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        padded = inputs if self.size % 2 else functional.pad(inputs, self.pads * 2)
        return functional.relu(self.norm(self.convolution(padded)))

    def folded(self) -> tuple[Tensor, Tensor]:
        mean, variance = self.norm.get_buffer("running_mean"), self.norm.get_buffer("running_var")
        gain = self.norm.weight / (variance + self.norm.eps).sqrt()
        return self.convolution.weight * gain[:, None, None, None], self.norm.bias - mean * gain


class DetectorNetwork(nn.Module):
    """Strides 8 and 16, merged."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            Layer(net.BLOCK**2, 32, 2), Layer(32, 32, stride=2), Layer(32, 32)
        )
        self.coarse = nn.Sequential(
            Layer(32, 48, stride=2), Layer(48, 48), Layer(48, 48), Layer(48, 32, 1)
        )
        self.merged = nn.Sequential(Layer(32, 32), Layer(32, 48, 1))
        self.head = nn.Conv2d(48, net.CHANNELS, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.get_parameter("bias")[[net.ODDS, net.LOG_SIZE]] = torch.tensor(
                [-3, math.log(28)]
            )

    def forward(self, images: Tensor, cells: Tensor) -> Tensor:
        """The loss on a batch of records."""
        return _loss(self.predict(images), cells)

    def predict(self, images: Tensor) -> Tensor:
        pixels = (images[:, None].float() - net.BLANK) * _INPUT_GAIN
        blocks = functional.pixel_unshuffle(pixels, net.BLOCK)
        fine = self.fine(blocks.contiguous(memory_format=torch.channels_last))
        answers: Tensor = self.head(
            self.merged(fine + functional.interpolate(self.coarse(fine), scale_factor=2))
        )
        return answers

    def to_onnx(self) -> bytes:
        nodes: list[NodeProto] = []
        constants = [numpy_helper.from_array(np.array([1, 1, 2, 2], np.float32), "twice")]

        def node(kind: str, *inputs: str | Tensor, **attributes: object) -> str:
            name = f"{kind}{len(nodes)}"
            names = [
                given if isinstance(given, str) else f"{name}.{k}" for k, given in enumerate(inputs)
            ]
            for given, its_name in zip(inputs, names, strict=True):
                if isinstance(given, Tensor):
                    constants.append(
                        numpy_helper.from_array(given.contiguous().numpy(force=True), its_name)
                    )
            nodes.append(
                helper.make_node(kind, names, [name], None, None, None, None, **attributes)
            )
            return name

        def chain(source: str, layers: nn.Sequential) -> str:
            for layer in layers:
                assert isinstance(layer, Layer)
                weight, bias = layer.folded()
                weight = weight * (_INPUT_GAIN if source == "blocks" else 1)
                shape = {"kernel_shape": [layer.size] * 2, "strides": [layer.stride] * 2}
                source = node(
                    "Relu", node("Conv", source, weight, bias, pads=sorted(layer.pads * 2), **shape)
                )
            return source

        fine = chain("blocks", self.fine)
        nearest = {
            "mode": "nearest",
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "floor",
        }
        context = node("Resize", chain(fine, self.coarse), "", "twice", **nearest)
        merged = chain(node("Add", fine, context), self.merged)
        cells = node("Conv", merged, *self.head.parameters(), kernel_shape=[1, 1])
        source = helper.make_tensor_value_info(
            "blocks", TensorProto.FLOAT, [1, net.BLOCK**2, "h", "w"]
        )
        sink = helper.make_tensor_value_info(cells, TensorProto.FLOAT, [1, net.CHANNELS, "y", "x"])
        graph = helper.make_graph(nodes, "faces", [source], [sink], constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
        return bytes(model.SerializeToString())


def _loss(answers: Tensor, cells: Tensor) -> Tensor:
    odds, truth = answers[:, net.ODDS], cells[:, net.ODDS]
    on_face = truth == 1
    faces = on_face.sum().clamp(min=1)
    # Mining: of the background, which is nearly everything, only the most face-like cells count.
    alarms = (functional.softplus(odds) * (truth == 0)).flatten()
    hardest = alarms.topk(_HARD_NEGATIVES * 4 * len(cells)).values
    finding = (
        (functional.softplus(-odds) * on_face).sum() + hardest.sum() + 0.05 * alarms.sum()
    ) / faces

    misses = (answers - cells.nan_to_num()).abs() * ~cells.isnan()
    size = cells[:, net.LOG_SIZE].nan_to_num().exp()
    # A face with no anchors has no roll label either: it is only taken to be upright.
    roll_weight = 1 - 0.8 * cells[:, net.ANCHORS.start].isnan()
    placing = (
        misses[:, net.CENTRE].sum(dim=1) * net.STRIDE / size
        + misses[:, net.LOG_SIZE]
        + misses[:, net.ROLL] * roll_weight
        + misses[:, net.ANCHORS].sum(dim=1) * 0.7
    )
    views = -(cells[:, net.VIEWS].nan_to_num() * answers[:, net.VIEWS].log_softmax(dim=1)).sum(
        dim=1
    )
    total: Tensor = finding + (placing + 0.3 * views).sum() / faces
    return total


def train_detector(
    views: DetectorViews,
    schedule: Schedule,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> net.NetworkDetector:
    torch.manual_seed(seed)
    network = DetectorNetwork()
    recipe = repr((schedule, [len(source.images) for source in views.sources], views.shares))
    learn(network, views, lambda: None, RECORD, schedule, seed, (checkpoint, recipe), progress)
    return net.NetworkDetector(np.frombuffer(network.to_onnx(), np.uint8))
