"""A list of `Node` in PyTorch: what the face detector and the hourglass are both made of."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lineament.core.arrays import Array
from lineament.features.byte_layers import ByteLayers
from lineament.features.network import MIDDLE_GREY, Node


class Layer(nn.Module):
    """One node. Unless it is an output, it has a batch norm, which export folds into it."""

    def __init__(self, node: Node, dropout: float) -> None:
        super().__init__()
        self.node = node
        self.dropout = dropout
        padding = node.side // 2 if node.side % 2 else 0  # An even side is padded in `forward`.
        self.convolution = nn.Conv2d(
            node.inputs, node.outputs, node.side, node.stride, padding, bias=node.is_map
        )
        self.norm = None if node.is_map else nn.BatchNorm2d(node.outputs)
        if self.norm is not None and node.plus is not None and node.side > 1:
            nn.init.constant_(self.norm.weight, 0.2)  # A residual block starts near the identity.

    def forward(self, values: list[Tensor]) -> Tensor:
        """The next value, from those so far."""
        node = self.node
        value = self.convolved(values)
        if self.norm is not None:
            value = self.norm(value)
        if node.relu:
            value = functional.relu(value, inplace=True)
        if node.plus is None:
            return value
        plus = values[node.plus]
        if plus.shape != value.shape:
            value = functional.interpolate(value, scale_factor=2).to(plus.dtype)
        return functional.relu(value + plus, inplace=True)

    def convolved(self, values: list[Tensor]) -> Tensor:
        node = self.node
        value = values[node.source]
        if self.dropout:
            value = functional.dropout2d(value, self.dropout, self.training)
        if node.side % 2 == 0:
            value = functional.pad(value, (node.side // 2 - 1, node.side // 2) * 2)
        convolved: Tensor = self.convolution(value)
        return convolved

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weights and biases of one convolution that does the same."""
        if self.norm is None:
            return self.convolution.weight, self.convolution.get_parameter("bias")
        mean = self.norm.get_buffer("running_mean")
        variance = self.norm.get_buffer("running_var")
        gain = self.norm.weight / (variance + self.norm.eps).sqrt()
        return self.convolution.weight * gain[:, None, None, None], self.norm.bias - mean * gain


class Layers(nn.Module):
    """What `features.network.Network` computes, in floating point."""

    def __init__(self, nodes: Sequence[Node], dropouts: Sequence[float] | None = None) -> None:
        super().__init__()
        pairs = zip(nodes, dropouts or [0.0] * len(nodes), strict=True)
        self.layers = [Layer(node, dropout) for node, dropout in pairs]
        self.registered = nn.ModuleList(self.layers)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Each output, from (batch, height, width) scaled grey levels."""
        pairs = zip(self.layers, self._values(pixels), strict=True)
        return [value for layer, value in pairs if layer.node.is_map]

    def folded(self) -> list[tuple[Array, Array]]:
        """Each layer's (outputs, y, x, inputs) weights, and its biases."""
        return [
            (weights.permute(0, 2, 3, 1).numpy(force=True), biases.numpy(force=True))
            for weights, biases in map(Layer.folded, self.layers)
        ]

    @torch.no_grad()
    def in_bytes(self, pictures: Tensor, gain: float) -> ByteLayers:
        """Rounded to suit such grey `pictures`, which it reads less MIDDLE_GREY, times `gain`."""
        maps = self.eval().cpu()._values((pictures.float() - MIDDLE_GREY) * gain)
        values = [value.transpose(0, 1).flatten(1).numpy() for value in maps]
        (weights, biases), *others = self.folded()
        nodes = [layer.node for layer in self.layers]
        return ByteLayers.rounded(nodes, [(weights * gain, biases), *others], values)

    def hidden_weights(self) -> list[Tensor]:
        return [layer.convolution.weight for layer in self.layers if not layer.node.is_map]

    @torch.no_grad()
    def unfold(self, folded: Sequence[tuple[Tensor, Tensor]], pixels: Tensor) -> None:
        """The reverse of `Layer.folded`. Each batch norm is set to change nothing for `pixels`."""
        values = [self._blocks(pixels)]
        for layer, (weight, bias) in zip(self.layers, folded, strict=True):
            outputs = layer.node.outputs
            layer.convolution.weight.copy_(weight[:outputs])
            if layer.norm is None:
                layer.convolution.get_parameter("bias").copy_(bias[:outputs])
            else:
                # At the size that it would have had when new, so that it learns as fast.
                lengths = weight.flatten(1).norm(dim=1) + 1e-6
                layer.convolution.weight.div_(lengths[:, None, None, None])
                variance, mean = torch.var_mean(layer.convolved(values), dim=(0, 2, 3))
                layer.norm.weight.copy_(lengths * (variance + layer.norm.eps).sqrt())
                layer.norm.bias.copy_(bias + lengths * mean)
                layer.norm.get_buffer("running_mean").copy_(mean)
                layer.norm.get_buffer("running_var").copy_(variance)
            values.append(layer(values))

    def _values(self, pixels: Tensor) -> list[Tensor]:
        """Each layer's."""
        values = [self._blocks(pixels)]
        for layer in self.layers:
            values.append(layer(values))
        return values[1:]

    def _blocks(self, pixels: Tensor) -> Tensor:
        blocks = functional.pixel_unshuffle(pixels[:, None], math.isqrt(self.layers[0].node.inputs))
        return blocks.contiguous(memory_format=torch.channels_last)
