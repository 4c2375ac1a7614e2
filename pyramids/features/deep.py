"""Features from a pretrained network, or from any function that gives a feature map."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from graphmodels.arrays import Floats, Ints
from pyramids.pixels import with_channels
from pyramids.structure.sums import sum_rows

_PATCH = 14
_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_CHECKPOINTS = {"small": "facebook/dinov2-small", "base": "facebook/dinov2-base"}


@dataclass(frozen=True)
class Dinov2:
    """DINOv2's patch features, for ``Annotator(features=Dinov2())``. Needs the ``deep`` extra.

    The weights come from the Hugging Face hub on first use. They are not stored with a model.

    Args:
        size: "small" or "base".
        n_patches: The image is resized to about this many patches; images of over 640×480 get more.
    """

    size: str = "small"
    n_patches: int = 600

    def __post_init__(self) -> None:
        if self.size not in _CHECKPOINTS:
            raise ValueError(f"Unknown size {self.size!r}. Choose from {', '.join(_CHECKPOINTS)}.")

    def __call__(self, image: Floats) -> Floats:
        """``(rows, columns, features)`` for an image with values from 0 to 1; for a volume, plane by plane."""
        if image.ndim == 4:
            return np.stack([self(plane) for plane in image])
        network = _network(self.size)
        import torch

        pixels = image.shape[0] * image.shape[1]
        zoom = math.sqrt(self.n_patches * min(max(pixels / (640 * 480), 1), 4) / pixels)
        rows, columns = (max(1, round(side * zoom)) for side in image.shape[:2])
        batch = torch.from_numpy((with_channels(image, 3) - _MEAN) / _SPREAD).permute(2, 0, 1)[None]
        with torch.inference_mode():
            resized = torch.nn.functional.interpolate(batch, (rows * _PATCH, columns * _PATCH), mode="bicubic", antialias=True)
            return network(pixel_values=resized).last_hidden_state[0, 1:].reshape(rows, columns, -1).numpy()


@functools.cache
def _network(size: str) -> Any:
    try:
        import torch  # noqa: F401
        from transformers import Dinov2Model
    except ModuleNotFoundError:
        raise ModuleNotFoundError("Dinov2 needs the deep extra: pip install '.[deep]' in the checkout.") from None
    return Dinov2Model.from_pretrained(_CHECKPOINTS[size], use_safetensors=True).eval()


def pool(feature_map: Floats, regions: Ints, sizes: Ints) -> Floats:
    """Each region's mean of a map of any resolution, interpolated linearly to the pixels."""
    grid = feature_map.shape[:-1]
    if len(grid) != regions.ndim or feature_map.size == 0 or not np.isfinite(feature_map).all():
        raise ValueError(f"Expected a finite map of {regions.ndim} spatial axes and channels, not {feature_map.shape}.")
    if grid == regions.shape:
        return (sum_rows(feature_map, regions, len(sizes)) / sizes[:, None]).astype(np.float32)
    taps = [_taps(n_pixels, n_cells) for n_pixels, n_cells in zip(regions.shape, grid)]
    rows, inside = feature_map.reshape(-1, feature_map.shape[-1]), regions >= 0
    shares = sparse.csr_array((len(sizes), len(rows)), dtype=np.float32)
    for corner in itertools.product(*taps):
        cells = np.ravel_multi_index(np.ix_(*(cell for cell, _ in corner)), grid)
        weights = functools.reduce(np.multiply.outer, (weight for _, weight in corner))
        shares += sparse.csr_array((weights[inside], (regions[inside], cells[inside])), shares.shape)
    return (shares @ rows / sizes[:, None]).astype(np.float32)


def _taps(n_pixels: int, n_cells: int) -> list[tuple[Ints, Floats]]:
    """Along one axis: the cells that each pixel reads, with their weights."""
    if n_pixels == n_cells:
        return [(np.arange(n_pixels), np.ones(n_pixels, np.float32))]
    place = ((np.arange(n_pixels) + 0.5) * n_cells / n_pixels - 0.5).clip(0, n_cells - 1)
    before, past = place.astype(int), (place % 1).astype(np.float32)
    return [(before, 1 - past), (np.minimum(before + 1, n_cells - 1), past)]
