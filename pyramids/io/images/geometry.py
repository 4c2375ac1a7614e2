"""Where an image's pixels lie. One record goes from the reader to every writer."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmodels.arrays import Array, Floats

_EARTH_RADIUS, _EARTH_ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999e-3  # WGS 84
_WEB_MERCATOR = 3857
METRES = {"pm": 1e-12, "Å": 1e-10, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "in": 0.0254}


@dataclass(frozen=True, eq=False)
class Geometry:
    """An image's size, and what its file says of its place and scale.

    Attributes:
        shape: ``(rows, columns)`` or ``(planes, rows, columns)``.
        kind: "geotiff", "imagej", "ome", "nifti" or "tiff"; or None if the file says nothing.
        spacing: The size of a pixel along each axis, or None.
        unit: Of the spacing and of world coordinates.
        affine: From ``(column, row[, plane], 1)`` of a pixel's centre to ``(x, y[, z], 1)``, if the file places it.
        epsg: The code of a map's coordinate system, if it has one.
        has_depth: Whether the file says that its planes are slices of a volume.
        has_nodata: Whether it declares a no-data value.
        header: What a writer of the same kind copies: GeoTIFF tags, or a NIfTI header.

    Examples:
        >>> import numpy as np, tifffile
        >>> import pyramids as pyr
        >>> metadata = {"axes": "ZYX", "spacing": 2.0, "unit": "um"}
        >>> tifffile.imwrite("cells.tif", np.zeros((5, 8, 8), "u1"), imagej=True, resolution=(4, 4), metadata=metadata)
        >>> geometry = pyr.read_geometry("cells.tif")
        >>> geometry.spacing, geometry.unit
        ((2.0, 0.25, 0.25), 'µm')
    """

    shape: tuple[int, ...]
    kind: str | None = None
    spacing: tuple[float, ...] | None = None
    unit: str = "pixel"
    affine: Floats | None = None
    epsg: int | None = None
    has_depth: bool = False
    has_nodata: bool = False
    header: Any = None

    def to_world(self, pixels: Array) -> Floats:
        """World coordinates. Unless the file places the image, they are measured from its first corner.

        Args:
            pixels: ``(n, axes)`` array indices, which need not be whole.

        Returns:
            ``(n, axes)`` of x, y and any z.
        """
        if self.affine is None:
            return ((pixels + 0.5) * (self.spacing or 1))[:, ::-1]
        return _applied(self.affine, pixels[:, ::-1])

    def to_pixels(self, points: Array) -> Floats:
        """The inverse of `to_world`.

        Args:
            points: ``(n, axes)`` of x, y and any z.
        """
        if self.affine is None:
            return points[:, ::-1] / np.asarray(self.spacing or 1) - 0.5
        return _applied(np.linalg.inv(self.affine), points)[:, ::-1]

    def ground_scales(self, y: Floats) -> Floats | None:
        """``(n, 2)`` the metres on the ground in a unit of x and of y; or None unless those vary much with y.

        They do on a map in degrees, and in Web Mercator.

        Args:
            y: ``(n,)`` world coordinates.
        """
        if self.unit != "degree" and self.epsg != _WEB_MERCATOR:
            return None
        latitude = np.radians(y) if self.unit == "degree" else np.arctan(np.sinh(y / _EARTH_RADIUS))
        squash = 1 - _EARTH_ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        across = _EARTH_RADIUS / np.sqrt(squash)  # metres a radian
        east, north = across * np.cos(latitude), across * (1 - _EARTH_ECCENTRICITY_SQUARED) / squash
        if self.unit == "degree":
            return np.radians(np.column_stack([east, north]))
        return np.column_stack([east, north * np.cos(latitude)]) / _EARTH_RADIUS


def resampled(geometry: Geometry, shape: tuple[int, ...]) -> Geometry:
    """The geometry of the same extent with another number of pixels."""
    if geometry.affine is None or sorted(shape) == sorted(geometry.shape):
        return geometry
    zooms = np.divide(geometry.shape, shape)[::-1]
    coarser = np.diag([*zooms, 1.0])
    coarser[:-1, -1] = (zooms - 1) / 2
    return dataclasses.replace(geometry, shape=shape, affine=geometry.affine @ coarser)


def aligned(values: Array, own: Geometry | None, image: Geometry | None, what: str = "the mask") -> Array:
    """A mask on the image's grid, with its axes flipped or swapped to match. Raises if it lies elsewhere."""
    if own is None or image is None or own.affine is None or image.affine is None or own.kind != image.kind:
        return values
    if own.epsg and image.epsg and own.epsg != image.epsg:
        raise ValueError(f"{what} is in EPSG:{own.epsg}, but the image is in EPSG:{image.epsg}")
    n_axes = len(image.shape)
    if len(own.shape) != n_axes or np.array_equal(own.affine, np.eye(n_axes + 1)):  # saved with no thought of a place
        return values
    corners = np.vstack([np.zeros(n_axes), np.diag(np.subtract(image.shape, 1))])
    landed = own.to_pixels(image.to_world(corners))
    if np.abs(landed - corners).max() < 0.5:
        return values
    steps = own.to_pixels(image.to_world(np.eye(n_axes))) - landed[0]
    axes = np.abs(steps).argmax(axis=1)
    is_flipped = steps[np.arange(n_axes), axes] < 0
    expected = np.where(is_flipped, np.take(own.shape, axes) - 1 - corners, corners)
    if len(set(axes)) < n_axes or np.abs(landed[:, axes] - expected).max() >= 0.5:
        raise ValueError(f"{what} lies in another place, or on another grid, than its image. Resample it first")
    return np.flip(np.moveaxis(values, axes.tolist(), range(n_axes)), tuple(np.flatnonzero(is_flipped).tolist()))


def _applied(affine: Floats, points: Array) -> Floats:
    return points @ affine[:-1, :-1].T + affine[:-1, -1]
