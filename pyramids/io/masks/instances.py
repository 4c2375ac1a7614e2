"""Tell a mask that numbers objects from one that numbers classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphmodels.arrays import Array
from pyramids.io.masks.reader import Mask

FEWEST_OBJECTS, _MANY_OBJECTS = 8, 32


class Objects(NamedTuple):
    """About a mask in which each of many ids is one compact piece on a background of 0."""

    ids: frozenset[int]
    alike: bool  # in size and in colour


def has_one_piece_an_id(mask: Mask, fewest: int = FEWEST_OBJECTS) -> bool:
    """Whether a mask has enough ids, and most are one compact piece on a background of 0."""
    is_object = mask.values > 0
    if 0 not in mask.values or np.count_nonzero(is_object) < fewest:
        return False
    from scipy import ndimage
    from skimage.measure import label

    n_values, background = len(mask.values), mask.values.tolist().index(0)
    pieces = label(mask.places + 1)
    owners = np.zeros(pieces.max() + 1, int)
    owners[pieces] = mask.places
    in_one_piece = np.bincount(owners[1:], minlength=n_values) == 1
    on_background = np.isin(np.arange(n_values), mask.places[ndimage.binary_dilation(mask.places == background)])
    longest = np.array([max(side.stop - side.start for side in box) for box in ndimage.find_objects(mask.places + 1)])
    compact = mask.counts > 0.1 * longest**2
    return bool(np.mean((in_one_piece & on_background & compact)[is_object]) >= 0.75)


def find_objects(mask: Mask, image: Array) -> Objects | None:
    """What the pieces are like, if the mask could be an instance mask."""
    if not has_one_piece_an_id(mask):
        return None
    is_object, background = mask.values > 0, mask.values.tolist().index(0)
    sums = [np.bincount(mask.places.ravel(), image[..., channel].ravel()) for channel in range(image.shape[-1])]
    means = np.transpose(sums) / mask.counts[:, None]
    typical = np.median(means[is_object], axis=0)
    scatter = np.median(np.linalg.norm(means[is_object] - typical, axis=1))
    small, large = np.percentile(mask.counts[is_object], [25, 75])
    alike_in_size = large < 5 * small or np.count_nonzero(is_object) >= _MANY_OBJECTS  # organs differ far more
    alike = scatter < 0.3 * np.linalg.norm(typical - means[background]) and alike_in_size
    return Objects(frozenset(mask.values[is_object].tolist()), bool(alike))


def number_objects(found: Sequence[Objects]) -> bool:
    """Whether masks with these findings number objects of one class. Raises if they could mean either."""
    if np.mean([objects.alike for objects in found]) >= 0.5:
        return True
    if len(found) > 1 and len({objects.ids for objects in found}) == 1:
        return False  # the same things in every image, such as organs
    if len(found) > 1 and max(len(objects.ids) for objects in found) >= _MANY_OBJECTS:
        return True
    raise ValueError(
        f"Each of a mask's {max(len(objects.ids) for objects in found)} ids is one object. If they are instances "
        "of one class, pass mask > 0. If they are classes, name them in class_names= or in a class list."
    )
