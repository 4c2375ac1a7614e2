"""One partition of an image. Pyramid levels, block grids and superpixels all have this interface."""

import copy
import functools
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from graphmodels.arrays import Array, Bools, Floats, Ints
from pyramids.structure.sums import sum_rows

if TYPE_CHECKING:
    from pyramids.structure.maps import CombinatorialMap


class Level:
    """Connected regions, numbered from 0, and which of them touch.

    Levels come from `build_pyramid` and `block_grid`.

    Args:
        edges: See the attribute.
        boundary_lengths: See the attribute.
        sizes: See the attribute.
        pixels: An int32 label image: each pixel's region, or -1 for none.

    Attributes:
        edges: ``(E, 2)`` pairs of regions that share a boundary, each once, the lower number first.
        boundary_lengths: ``(E,)`` in pixel sides or, with a spacing, in units of the smallest face.
        sizes: ``(n_regions,)`` pixel counts.
        parents: ``(n_regions,)`` each region's parent in the level above, or None at the top.
        image_shape: The image's spatial shape.

    Examples:
        >>> import numpy as np
        >>> import pyramids as pyr
        >>> image = np.array([[0.0, 0.0, 1.0], [0.0, 0.0, 1.0]])
        >>> level = pyr.build_pyramid(image, superpixels=[[0, 0, 1], [0, 0, 1]])[0]
        >>> level.sizes.tolist(), level.edges.tolist()
        ([4, 2], [[0, 1]])
        >>> level.paint([5, 9]).tolist()
        [[5, 5, 9], [5, 5, 9]]
    """

    def __init__(self, edges: Ints, boundary_lengths: Floats, sizes: Ints, pixels: Ints) -> None:
        self.edges, self.boundary_lengths, self.sizes = edges, boundary_lengths, sizes
        self._pixels = pixels  # each pixel's region at the lowest level
        self._merges: tuple[Ints, ...] = ()  # the parents that lead from there to here
        self.image_shape: tuple[int, ...] = pixels.shape
        self.parents: Ints | None = None
        self._below: tuple[Ints, Ints] | None = None  # the sizes and edges of the level below

    @property
    def n_regions(self) -> int:
        """The number of regions."""
        return len(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array with one value a region."""
        return (self.n_regions,)

    @property
    def parents_below(self) -> Ints:
        """For each region of the level below, its parent here."""
        return self._lower()[2]

    def above(self, parents: Ints, edges: Ints, boundary_lengths: Floats, sizes: Ints) -> "Level":
        """Make the next level up, in which each region here is part of its parent.

        Args:
            parents: ``(n_regions,)`` each region's parent, numbered from 0.
            edges: ``(E, 2)`` pairs of parents that share a boundary.
            boundary_lengths: ``(E,)`` the lengths of those boundaries.
            sizes: Each parent's pixel count.

        Returns:
            The new level, linked to this one.
        """
        return self.attach(parents, Level(edges, boundary_lengths, sizes, self._pixels))

    def attach(self, parents: Ints, upper: "Level") -> "Level":
        """Link an existing level as the next one up. Both levels are changed.

        Args:
            parents: ``(n_regions,)`` each region's parent in ``upper``.
            upper: The coarser level.

        Returns:
            ``upper``.
        """
        self.parents, upper._below = parents, (self.sizes, self.edges)
        upper._pixels, upper._merges = self._pixels, (*self._merges, parents)
        return upper

    def detached(self, below: "Level | None" = None) -> Self:
        """Copy this level without its links to others.

        Args:
            below: The level that the copy will be attached to, if any. This saves making a label image.

        Returns:
            A shallow copy with no parents or children.
        """
        level = copy.copy(self)
        level.parents = level._below = None
        for cached in ("survivors", "contraction_kernels"):
            vars(level).pop(cached, None)
        if below is None and self._merges:
            level._pixels, level._merges = self.label_image(), ()
        return level

    def label_image(self) -> Ints:
        """An int32 array of ``image_shape``: each pixel's region, or -1 outside the region of interest."""
        return self.paint(np.arange(self.n_regions, dtype=np.int32), fill=-1)

    def paint(self, values: ArrayLike, fill: Any = 0) -> Array:
        """Spread a value, or a row of values, from each region over its pixels.

        Args:
            values: ``(n_regions, ...)`` or ``(*shape, ...)``.
            fill: The value of pixels that are in no region.

        Returns:
            ``(*image_shape, ...)`` values.
        """
        rows = np.asarray(values)
        if rows.shape[: len(self.shape)] == self.shape:
            rows = rows.reshape(self.n_regions, *rows.shape[len(self.shape) :])
        elif rows.shape[:1] != (self.n_regions,):
            raise ValueError(f"Expected a value for each of {self.n_regions} regions, but got shape {rows.shape}.")
        regions = np.arange(self.n_regions + 1, dtype=np.int32)  # the last stands for "outside"
        for parents in reversed(self._merges):
            regions = np.append(regions.take(parents), regions[-1])
        rows = np.concatenate([rows, np.full_like(rows[:1], fill)])
        if rows.ndim == 1:
            return rows.take(regions).take(self._pixels)
        return rows.take(regions.take(self._pixels), axis=0)

    def mean(self, values: ArrayLike) -> Floats:
        """Average pixel values over each region.

        Args:
            values: ``(*image_shape, ...)``, such as the image itself.

        Returns:
            ``(n_regions, ...)`` means.
        """
        array, n_axes = np.asarray(values), len(self.image_shape)
        if array.shape[:n_axes] != self.image_shape:
            raise ValueError(f"Values of shape {array.shape} do not fit an image of shape {self.image_shape}.")
        means = sum_rows(array, self.label_image(), self.n_regions) / self.sizes[:, None]
        return means.reshape(self.n_regions, *array.shape[n_axes:])

    def centroids(self) -> Floats:
        """``(n_regions, axes)`` mean pixel coordinates."""
        return self.mean(np.moveaxis(np.indices(self.image_shape, np.float32), 0, -1))

    def receptive_field(self, region: int) -> Bools:
        """The pixels that a region covers.

        Args:
            region: A region's number.

        Returns:
            A boolean mask of ``image_shape``.
        """
        return self.paint(np.arange(self.n_regions) == self.check(region), fill=False)

    def cliques(self) -> list[Ints]:
        """Each region's pixels as flat indices: the scopes of a `graphmodels.RobustPn` on the pixel grid."""
        regions = self.label_image().ravel()
        order = np.argsort(regions, kind="stable")[np.count_nonzero(regions < 0) :]
        return np.split(order, np.cumsum(self.sizes)[:-1])

    def children(self, region: int) -> Ints:
        """The regions of the level below that were contracted into a region.

        Args:
            region: A region's number.

        Returns:
            The children's numbers, in rising order.

        Raises:
            ValueError: If this is the lowest level.
        """
        return np.flatnonzero(self.parents_below == self.check(region))

    @functools.cached_property
    def survivors(self) -> Ints:
        """For each region, the child that stands for it: the largest."""
        sizes, _, parents = self._lower()
        order = np.lexsort((-sizes, parents))
        return order[np.searchsorted(parents[order], np.arange(self.n_regions))]

    @functools.cached_property
    def contraction_kernels(self) -> Ints:
        """``(n_children - n_regions, 2)`` edges of the level below: for each region, a tree that spans its children.

        The trees are found on first use. They need not be the edges that were picked when the pyramid was built,
        but contracting them gives the same level.
        """
        from scipy.sparse import coo_array, csgraph

        sizes, edges, parents = self._lower()
        inner = edges[parents[edges[:, 0]] == parents[edges[:, 1]]]
        forest = csgraph.minimum_spanning_tree(coo_array((np.ones(len(inner)), inner.T), (len(sizes), len(sizes))))
        return np.column_stack(forest.nonzero())

    @functools.cached_property
    def combinatorial_map(self) -> "CombinatorialMap":
        """The level's topology: separate boundaries and enclosure. Built on first use; 2-D only."""
        from pyramids.structure.maps import CombinatorialMap

        return CombinatorialMap(self.label_image())

    def check(self, region: int) -> int:
        """Check that this level has a region.

        Args:
            region: A region's number.

        Returns:
            ``region``.

        Raises:
            ValueError: If it is out of range.
        """
        if not 0 <= region < self.n_regions:
            raise ValueError(f"Region {region} is out of range for a level of {self.n_regions} regions.")
        return region

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_regions} regions and {len(self.edges)} edges>"

    def _lower(self) -> tuple[Ints, Ints, Ints]:
        if self._below is None:
            raise ValueError("This is the lowest level: its regions have no children.")
        return *self._below, self._merges[-1]
