"""What merging compares pixels by: colour, with chroma stressed, and roughness."""

import numpy as np

from graphmodels.arrays import Floats
from graphmodels.compiled import copy_in_threads, float32, in_spans, kernel

_CHROMA, _ROUGHNESS, _NOISE = 2.5, 6.0, 3.0


def appearance(colours: Floats) -> tuple[Floats, float]:
    """A vector for each pixel, and the squared distance that noise alone would put between two of them.

    Roughness is the lesser of the two differences along each axis, so a clean edge has none.
    """
    n_channels = colours.shape[-1]
    light = colours[..., 0] if n_channels in (1, 3) else colours.mean(axis=-1)
    planes = copy_in_threads(np.empty(light.shape, light.dtype), light).reshape(-1, *colours.shape[-3:-1])
    rough = np.zeros((len(planes), planes.shape[1] + 2, planes.shape[2] + 2), np.float32)
    n_lines, smallest = planes.size // planes.shape[2], (1 << 16) // planes.shape[2]
    in_spans(lambda lines: _roughness(planes, lines.start, lines.stop, rough), n_lines, smallest)
    typical = float(rough.sum(dtype=np.float64)) / planes.size
    scales = np.array([1, _CHROMA, _CHROMA] if n_channels == 3 else [1] * n_channels, np.float32)
    looks = np.empty((*planes.shape, n_channels + 1), np.float32)
    by_plane, gain = colours.reshape(*planes.shape, -1), float32(_ROUGHNESS**2 * typical / 9)
    in_spans(lambda lines: _assemble(by_plane, scales, rough, gain, lines.start, lines.stop, looks), n_lines, smallest)
    return looks.reshape(*colours.shape[:-1], -1), _NOISE * typical**2 + 1e-4


@kernel
def _roughness(planes: Floats, begin: int, end: int, rough: Floats) -> None:
    _, height, width = planes.shape
    for line in range(begin, end):
        plane, y = line // height, line % height
        up, here, down = planes[plane, max(y - 1, 0)], planes[plane, y], planes[plane, min(y + 1, height - 1)]
        out = rough[plane, y + 1]
        for x in range(width):
            out[x + 1] = min(abs(up[x] - here[x]), abs(down[x] - here[x]))
        for x in range(width - 2):
            out[x + 2] += min(abs(here[x] - here[x + 1]), abs(here[x + 2] - here[x + 1]))


@kernel
def _assemble(colours: Floats, scales: Floats, rough: Floats, gain: float, begin: int, end: int, looks: Floats) -> None:
    _, height, width, n_channels = colours.shape
    for line in range(begin, end):
        plane, y = line // height, line % height
        up, here, down = rough[plane, y], rough[plane, y + 1], rough[plane, y + 2]
        left, middle = float32(0), up[1] + here[1] + down[1]
        for x in range(width):
            right = up[x + 2] + here[x + 2] + down[x + 2]
            for channel in range(n_channels):
                looks[plane, y, x, channel] = colours[plane, y, x, channel] * scales[channel]
            looks[plane, y, x, n_channels] = np.sqrt(gain * (left + middle + right))
            left, middle = middle, right
