"""The forward pass of DINOv2, a vision transformer (Oquab et al. 2024), from its published weights.

It takes a page, where the `transformers` package would add seconds to every start.
"""

import math
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional

from lineament.core.arrays import Float32Array, UInt8Array
from lineament.core.errors import ModelError

_STRIDE = 12  # A picture's pixels for each token.
_DEPTHS = (0.5, 0.75, 1.0)  # Earlier layers say better where a thing is, and later ones what it is.
_IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
_IMAGENET_SPREAD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


class Dinov2:
    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
            raise ModelError("only the small, base and large ones without registers can be used")
        try:
            weights = load_file(path)
        except SafetensorError as error:
            raise ModelError(str(error)) from None
        # bfloat16 is three times as fast where the processor has it, and far slower elsewhere.
        is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
        self._type = torch.bfloat16 if is_native else torch.float32
        self._weights = {
            name: tensor.to(self._type if "attention" in name or "mlp" in name else torch.float32)
            for name, tensor in weights.items()
        }
        self._lock = threading.Lock()
        self._heads = int(config["num_attention_heads"])
        self._patch = int(config["patch_size"])
        self._epsilon = float(config["layer_norm_eps"])
        self._kept = [round(depth * config["num_hidden_layers"]) for depth in _DEPTHS]
        self.width = len(weights["layernorm.weight"])
        self.length = len(_DEPTHS) * self.width

    def tokens(self, picture: UInt8Array, length: int) -> Float32Array:
        """It runs only as deep as is needed for `length` numbers a token, a multiple of `width`."""
        rows, columns = (max(round(side / _STRIDE), 2) for side in picture.shape[:2])
        # PyTorch's own threads already fill the cores, and two teams of them would fight.
        turn = self._lock if torch.get_num_threads() > 1 else nullcontext()
        with turn, torch.inference_mode():
            tokens = self._embedded(picture, rows, columns)
            kept = []
            for layer in range(self._kept[length // self.width - 1]):
                tokens = self._block(tokens, f"encoder.layer.{layer}")
                kept += [self._normalised(tokens, "layernorm")] * self._kept.count(layer + 1)
            joined: Float32Array = torch.cat(kept, 1)[1:, :length].numpy()
        return joined.reshape(rows, columns, length)

    def _embedded(self, picture: UInt8Array, rows: int, columns: int) -> torch.Tensor:
        channels = torch.tensor(picture).reshape(*picture.shape[:2], -1).permute(2, 0, 1) / 255
        size = (rows * self._patch, columns * self._patch)
        pixels = functional.interpolate(channels[None], size, mode="bilinear")
        patches = functional.conv2d(
            (pixels - _IMAGENET_MEAN) / _IMAGENET_SPREAD,
            *self._affine("embeddings.patch_embeddings.projection"),
            stride=self._patch,
        )
        places = self._weights["embeddings.position_embeddings"][0]
        side = math.isqrt(len(places) - 1)
        grid = places[1:].reshape(1, side, side, -1).permute(0, 3, 1, 2)
        patches += functional.interpolate(grid, (rows, columns), mode="bicubic")
        first = self._weights["embeddings.cls_token"][0] + places[:1]
        return torch.cat([first, patches[0].flatten(1).T])

    def _block(self, tokens: torch.Tensor, name: str) -> torch.Tensor:
        inputs = self._normalised(tokens, f"{name}.norm1").to(self._type)
        query, key, value = (
            self._linear(inputs, f"{name}.attention.attention.{part}")
            .reshape(len(tokens), self._heads, -1)
            .transpose(0, 1)
            for part in ("query", "key", "value")
        )
        mixed = self._linear(_attention(query, key, value), f"{name}.attention.output.dense")
        tokens = tokens + mixed * self._weights[f"{name}.layer_scale1.lambda1"]
        inputs = self._normalised(tokens, f"{name}.norm2").to(self._type)
        hidden = functional.gelu(self._linear(inputs, f"{name}.mlp.fc1"))
        change = self._linear(hidden, f"{name}.mlp.fc2")
        return tokens + change * self._weights[f"{name}.layer_scale2.lambda1"]

    def _affine(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _linear(self, inputs: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(inputs, *self._affine(name))

    def _normalised(self, tokens: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(tokens, tokens.shape[1:], *self._affine(name), self._epsilon)


def _attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """(tokens, heads × width) from three tensors of (heads, tokens, width)."""
    if query.dtype != torch.bfloat16:
        attended = functional.scaled_dot_product_attention(query[None], key[None], value[None])
        return attended[0].transpose(0, 1).flatten(1)
    # PyTorch's fused kernel gains nothing from bfloat16. This takes half of its time.
    heads = zip(query * query.shape[2] ** -0.5, key, value, strict=True)
    return torch.cat([torch.softmax(q @ k.T, dim=1) @ v for q, k, v in heads], dim=1)
