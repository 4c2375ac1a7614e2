"""A small two-class picture, and ways to save it and to train on it."""

import numpy as np
from click.testing import CliRunner
from PIL import Image

import pyramids as pyr
from pyramids.cli import main

HALVES = np.indices((24, 32))[1] // 16
PICTURE = np.array([[200, 30, 30], [20, 60, 220]], np.uint8)[HALVES]
COLOURS = np.array([[0, 128, 0], [128, 0, 64]], np.uint8)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    else:
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
    return path


def put_map(path, values, transform=None, crs="EPSG:32633", tags=None, **options):
    """A GeoTIFF as a GIS writes it."""
    import rasterio

    path.parent.mkdir(parents=True, exist_ok=True)
    options |= dict(zip(("height", "width", "count"), values.shape))
    transform = rasterio.Affine(*transform or (10, 0, 500_000, 0, -10, 4_000_000))
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, dtype=values.dtype, **options) as file:
        file.update_tags(**tags or {})
        file.write(np.moveaxis(values, 2, 0))
    return path


def command(*arguments, code=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def with_palette(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.array(colours, np.uint8).tobytes())
    return picture


def fit(*masks, **options):
    return pyr.SpatialHMMAnnotator(block_size=8, **options).fit([PICTURE] * len(masks), masks)
