"""NIfTI files, through nibabel. Arrays have their planes first, so their axes are nibabel's in reverse."""

import gzip
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from graphmodels.arrays import Array
from graphmodels.extras import imported
from pyramids.io.images.geometry import METRES, Geometry
from pyramids.io.images.stored import Stored
from pyramids.pixels import check_size

_UNITS = {"meter": "m", "micron": "µm"}  # otherwise millimetres, which programs assume where a file does not say
_COMMENT = 6  # an extension's code
_NODATA = b"nodata="  # starts the comment in which our masks declare it, since the format has no field for it


def read_nifti(path: Path) -> Stored:
    """Any fourth axis holds bands."""
    image = _opened(path)
    geometry = _geometry(image)
    check_size(geometry.shape, "it")
    values, n_axes = np.asanyarray(image.dataobj), len(geometry.shape)
    if values.dtype.names:  # RGB
        values = structured_to_unstructured(values)
    values = values.reshape(*values.shape[:n_axes], -1).transpose(*range(n_axes)[::-1], n_axes)
    values = np.array(values[..., 0] if values.shape[-1] == 1 else values, values.dtype.newbyteorder("="), order="C")
    declared = (float(each.removeprefix(_NODATA)) for each in _comments(image) if each.startswith(_NODATA))
    return Stored(values, is_stack=n_axes == 3, nodata=next(declared, None), geometry=geometry)


def nifti_geometry(path: Path) -> Geometry:
    return _geometry(_opened(path))


def nifti_note(path: Path) -> bytes:
    return _comments(_opened(path))[0]


def write_nifti(
    file: BinaryIO, values: Array, n_axes: int, geometry: Geometry | None, note: str, nodata: float | None, packed: bool
) -> None:
    """With the geometry's header, if it is a NIfTI's, and otherwise with its spacing."""
    nibabel = _nibabel()
    values = values.transpose(*range(n_axes)[::-1], *range(n_axes, values.ndim))
    values = values[:, :, None] if values.ndim > n_axes == 2 else values
    if geometry is not None and geometry.header is not None and geometry.kind == "nifti":
        kind = nibabel.Nifti2Image if isinstance(geometry.header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        image = kind(values, None, geometry.header, dtype=values.dtype)
        image.header.extensions = type(image.header.extensions)()
        image.header.set_intent("none")
        image.header["cal_min"] = image.header["cal_max"] = 0
    elif geometry is not None and geometry.spacing and geometry.unit in METRES:
        unit = "micron" if METRES[geometry.unit] < METRES["mm"] else "meter" if geometry.unit == "m" else "mm"
        sizes = np.multiply(geometry.spacing[::-1], METRES[geometry.unit] / METRES[_UNITS.get(unit, "mm")])
        image = nibabel.Nifti1Image(values, np.diag([*sizes, 1, 1][:4]), dtype=values.dtype)
        image.header.set_xyzt_units(unit)
    else:
        image = nibabel.Nifti1Image(values, np.eye(4), dtype=values.dtype)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(_COMMENT, note.encode()))
    if nodata is not None and not np.isnan(nodata):
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(_COMMENT, _NODATA + str(nodata).encode()))
    file.write(gzip.compress(image.to_bytes(), 1, mtime=0) if packed else image.to_bytes())


def _comments(image: Any) -> list[bytes]:
    return [each.content for each in image.header.extensions if each.get_code() == _COMMENT]


def _nibabel() -> Any:
    return imported("nibabel", "nifti", "NIfTI files need")


def _opened(path: Path) -> Any:
    return _nibabel().load(path, mmap=False)


def _geometry(image: Any) -> Geometry:
    n_axes = min(len(image.shape), 3)
    kept = [*range(n_axes), 3]
    affine = image.affine[np.ix_(kept, kept)]
    return Geometry(
        image.shape[:n_axes][::-1],
        "nifti",
        tuple(float(size) or 1.0 for size in np.linalg.norm(image.affine[:3, :n_axes], axis=0)[::-1]),
        _UNITS.get(image.header.get_xyzt_units()[0], "mm"),
        affine if np.linalg.det(affine) else None,
        has_depth=n_axes == 3,
        header=image.header,
    )
