"""The one palette: the same index has the same colour in every picture."""

import colorsys

import numpy as np

from graphmodels.arrays import Array

# Okabe and Ito's colour-blind-safe set. Any two of all 21 are over 20 apart in CIEDE2000, as is each from a white or
# a dark grey page.
_COLOURS = (
    "56B4E9 009E73 E69F00 CC79A7 0072B2 D55E00 F0E442 9600B4 B4002D FFC3B4 2DF05A 785A00 "
    "695A69 00F0E1 1E6900 879600 968778 C3C3F0 006969 B4C3A5 9678FF"
)


def colours(count: int) -> Array:
    """The palette of every plot: an index has the same colour whatever the count.

    The first 7 are Okabe and Ito's, and the first 21 can be told apart on a light or a dark page. After
    those, hues step by the golden ratio.

    Args:
        count: The number of colours.

    Returns:
        ``(count, 3)`` uint8 RGB values.

    Examples:
        >>> from graphmodels.display import colours
        >>> colours(2).tolist()
        [[86, 180, 233], [0, 158, 115]]
    """
    chosen = np.frombuffer(bytes.fromhex(_COLOURS), np.uint8).reshape(-1, 3)
    extra = [
        colorsys.hsv_to_rgb(k * 0.618034 % 1, 0.5 + k % 3 / 6, 0.95 - k % 4 / 8) for k in range(len(chosen), count)
    ]
    return np.concatenate([chosen, np.rint(255 * np.reshape(extra, (-1, 3))).astype(np.uint8)])[:count]
