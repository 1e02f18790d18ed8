"""The stacked hourglass (Newell et al. 2016) in PyTorch, with its loss and its export."""

import torch
from torch import Tensor, nn

from lineament.fitting.regression.hourglass import (
    CELL,
    CONTRAST,
    MIDDLE,
    PEAK_SIGMA,
    HourglassExpert,
    wiring,
)
from lineament.fitting.regression.mlp import Dense
from lineament.training.neural.layers import Layers
from lineament.training.neural.precision import mixed_precision


class HourglassNetwork(nn.Module):
    def __init__(self, points: int, widths: tuple[int, ...], stacks: int, dropout: float) -> None:
        super().__init__()
        nodes = wiring(widths, stacks, points)
        coarse_sums = [node.plus is not None and node.inputs > widths[0] for node in nodes]
        self.body = Layers(nodes, [dropout if dropped else 0.0 for dropped in coarse_sums])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def of(cls, expert: HourglassExpert, squares: Tensor) -> "HourglassNetwork":
        """The reverse of `rounded`, to go on learning from such `squares`.

        Its batch norms are frozen, since those of small batches would unsettle what it knows.
        """
        network = cls(expert.point_count, expert.widths, expert.stacks, dropout=0)
        folded = []
        for layer, dense in zip(network.body.layers, expert.layers, strict=True):
            node = layer.node
            rows, bias = (torch.tensor(part[0, : node.outputs]) for part in dense.unrounded())
            weight = rows[:, : node.inputs * node.side**2].reshape(
                len(rows), node.side, node.side, -1
            )
            folded.append((weight.permute(0, 3, 1, 2), bias))
        network.eval().body.unfold(folded, (squares.float() - MIDDLE) / CONTRAST)
        return network

    def forward(self, squares: Tensor, points: Tensor) -> Tensor:
        """The loss on a batch of records."""
        known = ~points[..., 0].isnan()
        cells = (points.nan_to_num() + 0.5) / CELL - 0.5
        losses = [(_loss(maps, cells) * known).mean() for maps in self.maps(squares)]
        return losses[-1] + 0.5 * sum(losses[:-1])

    def maps(self, squares: Tensor) -> list[Tensor]:
        """Each stack's (batch, points, y, x) logits."""
        pixels = (squares.float() - MIDDLE) / CONTRAST
        with mixed_precision(squares.device):
            maps = self.body(pixels)
        return [value.contiguous().float() for value in maps]

    def rounded(self) -> tuple[Dense, ...]:
        layers = []
        for weight, bias in self.body.folded():
            layers.append(Dense.rounded(weight.reshape(1, len(bias), -1), bias[None]))
        return tuple(layers)


def _centres(chances: Tensor) -> Tensor:
    """The soft argmax of (batch, points, side²) heatmaps."""
    side = round(chances.shape[2] ** 0.5)
    grid = chances.view(*chances.shape[:2], side, side)
    places = torch.arange(side, device=chances.device)
    return torch.stack([(grid.sum(dim=axis) * places).sum(dim=2) for axis in (2, 3)], dim=2)


def _loss(maps: Tensor, cells: Tensor) -> Tensor:
    """Each heatmap's distance from its point, and its cross-entropy with a Gaussian there."""
    logs = maps.flatten(2).log_softmax(dim=2)
    distance = ((_centres(logs.exp()) - cells).square().sum(dim=2) + 1e-4).sqrt()
    apart = (torch.arange(maps.shape[2], device=maps.device) - cells[..., None]) / PEAK_SIGMA
    across, down = (-0.5 * apart.square()).softmax(dim=3).unbind(dim=2)
    cross_entropy = -((down[:, :, None] @ logs.view_as(maps))[:, :, 0] * across).sum(dim=2)
    return distance + 0.5 * cross_entropy
