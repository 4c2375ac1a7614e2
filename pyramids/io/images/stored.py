"""What a decoder returns: a file's values, and what the file says about them."""

from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Array
from pyramids.io.images.geometry import Geometry

# For each EXIF or TIFF orientation: whether to mirror left and right, then how many quarter turns to make.
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, -1), 7: (True, -1), 8: (False, 1)}


class Stored(NamedTuple):
    """A file's values, upright and with every band, before they are taken as a picture or as labels."""

    values: Array
    palette: Array | None = None  # (n, 3) colours, if the values are indices into one
    shades: Array | None = None  # (n,) the grey that each value is shown as, if that is not the value itself
    orientation: int = 1  # the orientation that was applied
    is_stack: bool = False  # the first axis is depth or time
    is_planar: bool = False  # the bands were stored one after another, as planes of a volume would be
    has_alpha: bool = False  # the last band is tagged as alpha, which writers do to any fourth band
    is_lossy: bool = False
    nodata: float | None = None
    geometry: Geometry | None = None  # of the whole file, if it is of a kind that can have one
    has_data: Array | None = None  # where, if the file marks that apart from the values

    def picture(self) -> Array:
        """The values as they are shown. Declared no-data is masked."""
        table = self.shades if self.palette is None else self.palette
        shown = self.values if table is None else table[self.values]
        if self.nodata is None and self.has_data is None:
            return shown
        missing = self.values == self.nodata if self.has_data is None else ~self.has_data
        if missing.ndim > 2 + self.is_stack:  # a no-data value of 0 must not take out pure red
            missing = missing.all(axis=-1)
        if not missing.any():
            return shown
        missing = missing.reshape(missing.shape + (1,) * (shown.ndim - missing.ndim))
        return np.ma.MaskedArray(shown, np.broadcast_to(missing, shown.shape))

    def as_volume(self) -> "Stored":
        """Three or four planes that a writer took for colours, as the stack that they were."""
        if self.is_stack or not self.is_planar:
            return self
        return self._replace(values=np.moveaxis(self.values, -1, 0), is_stack=True, has_alpha=False)


def upright(values: Array, orientation: int, row_axis: int = 0) -> Array:
    """Stored pixels, turned as an orientation tag says."""
    if orientation not in _TURNS:
        return values
    mirrored, turns = _TURNS[orientation]
    values = np.flip(values, row_axis + 1) if mirrored else values
    return np.ascontiguousarray(np.rot90(values, turns, (row_axis, row_axis + 1)))


def grey_ramp(bits: int) -> Array:
    """The 8-bit grey of each value of a few bits."""
    return np.linspace(0, 255, 2**bits).round().astype(np.uint8)
