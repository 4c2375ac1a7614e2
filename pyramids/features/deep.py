"""Features from a pretrained network."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmodels.arrays import Floats
from graphmodels.extras import imported
from pyramids.pixels import with_channels

_PATCH = 14
_PIXELS_A_PATCH, _FEWEST_PATCHES, _MOST_PATCHES = 128, 600, 2000
_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_CHECKPOINTS = {"small": "facebook/dinov2-small", "base": "facebook/dinov2-base"}


@dataclass(frozen=True)
class Dinov2:
    """DINOv2's patch features, for ``Annotator(features=Dinov2())``. Needs the ``deep`` extra.

    The weights come from the Hugging Face hub on first use. They are not stored with a model.

    Args:
        size: "small" or "base".
        n_patches: The image is resized to about this many patches; images of over 640×480 get more. By default
            there is one for every 128 pixels, from 600 to 2,000.
        bands: The one or three channels to show the network, as red, green and blue. An image that is neither
            grey nor RGB needs them.
        device: A PyTorch device. By default a GPU, if there is one.

    References:
        Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision", TMLR, 2024.

    Examples:
        >>> import pyramids as pyr
        >>> pyr.Annotator(features=pyr.Dinov2()).features.size
        'small'
    """

    size: str = "small"
    n_patches: int | None = None
    bands: Sequence[int] | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        if self.size not in _CHECKPOINTS:
            raise ValueError(f"Unknown size {self.size!r}. Choose from {', '.join(_CHECKPOINTS)}.")
        if self.bands is not None and len(self.bands) not in (1, 3):
            raise ValueError(f"bands must name one channel or three, not {self.bands}.")

    def __call__(self, image: Floats) -> Floats:
        """``(rows, columns, features)`` for an image with values from 0 to 1; for a volume, plane by plane."""
        if image.ndim == 4:
            return np.stack([self(plane) for plane in image])
        rgb, network = self._as_rgb(image), _network(self.size, self.device)
        import torch

        pixels = image.shape[0] * image.shape[1]
        if self.n_patches is None:
            n_patches = min(max(pixels / _PIXELS_A_PATCH, _FEWEST_PATCHES), _MOST_PATCHES)
        else:
            n_patches = self.n_patches * min(max(pixels / (640 * 480), 1), 4)
        rows, columns = (max(1, round(side * math.sqrt(n_patches / pixels))) for side in image.shape[:2])
        batch = torch.from_numpy((rgb - _MEAN) / _SPREAD).permute(2, 0, 1)[None]
        with torch.inference_mode():
            size = rows * _PATCH, columns * _PATCH
            resized = torch.nn.functional.interpolate(batch, size, mode="bicubic", antialias=True)
            patches = network(pixel_values=resized.to(network.device)).last_hidden_state[0, 1:]
            return patches.reshape(rows, columns, -1).cpu().numpy()

    def _as_rgb(self, image: Floats) -> Floats:
        n_bands = image.shape[-1]
        if self.bands is None and n_bands not in (1, 3):
            raise ValueError(f"The image has {n_bands} bands. Choose three, as in Dinov2(bands=(2, 1, 0)).")
        if self.bands is not None and not all(0 <= band < n_bands for band in self.bands):
            raise ValueError(f"bands={self.bands} does not fit an image of {n_bands} bands, which count from 0.")
        return with_channels(image if self.bands is None else image[..., list(self.bands)], 3)


@functools.cache
def _network(size: str, device: str | None) -> Any:
    torch, transformers = (imported(name, "deep", "Dinov2 needs") for name in ("torch", "transformers"))
    chosen = device or torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return transformers.Dinov2Model.from_pretrained(_CHECKPOINTS[size], use_safetensors=True).eval().to(chosen)
