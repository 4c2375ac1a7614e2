"""`Annotator`: a learnt hierarchical CRF over an irregular pyramid."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from graphmodels import Expansion, SolverLike, get_solver
from graphmodels.arrays import Array, Floats, Ints
from graphmodels.compiled import single_threaded_blas
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.base import MaskAnnotator, Readers
from pyramids.annotators.crf import views
from pyramids.annotators.crf.carry_over import CarryOver
from pyramids.annotators.crf.from_keywords import fit_to_keywords
from pyramids.annotators.crf.from_masks import fit_to_masks
from pyramids.annotators.crf.learners import MaskLearner, StrokeLearner
from pyramids.annotators.crf.pixel_level import PixelLevel, pixel_solver
from pyramids.annotators.crf.stage import QUICK_SOLVER, Draft, Stage, apply_stages
from pyramids.annotators.crf.strokes.canvas import Canvas, Viewpoint
from pyramids.annotators.crf.strokes.model import StrokeModel
from pyramids.annotators.crf.strokes.polygons import are_sparse_polygons, as_strokes
from pyramids.annotators.crf.strokes.training import digest_of, fit_to_strokes, stored_strokes
from pyramids.annotators.crf.upper_level import UpperLevel
from pyramids.annotators.crf.weights import Calibration, Weights
from pyramids.annotators.examples import Example, Source, is_one_image, pair_up
from pyramids.annotators.keywords import Keywords
from pyramids.annotators.windows import in_windows
from pyramids.features.descriptor import Descriptor
from pyramids.io.images.blocks import Crop
from pyramids.io.images.reader import is_large_raster
from pyramids.io.products import Outcome
from pyramids.models.relations import RELATIONS
from pyramids.pixels import seems_channels_first
from pyramids.ranges import Range
from pyramids.structure.pyramid import Pyramid
from pyramids.structure.resampling import Tile, Window, patchwork, tiles, tiles_of_shape
from pyramids.structure.stitching import stitched

FACTORS = ("contrast", "boundary", "hierarchy", "geodesic")
_TILE_REGIONS = 40_000
_FEW_CLASSES = 6


class Lighting(NamedTuple):
    """Of a whole raster: its black and white, and for a stroke model the features of some regions."""

    value_range: Range | None
    overview: Floats | None


class Annotator(MaskAnnotator):
    """The recommended model: a CRF over regions and, where the data needs it, over the pixels below them.

    It learns from masks (`fit`), strokes (`fit_scribbles`) or keywords (`fit_keywords`).

    Args:
        solver: For every graph. The default is a few iterations of TRW-S, or a graph cut for pixels of two classes.
        features: Adds deep features: `Dinov2`, or any function from an image (float32, 0 to 1, channels
            last) to a feature map of any resolution, channels last.
        classifier: Any scikit-learn classifier, in place of the built-in one for regions.
        factors: The groups that training may use, of "contrast", "boundary", "hierarchy", "geodesic" (for
            strokes), "above", "beside" and "enclosed", the last three with "hierarchy". It drops those that
            do not help on held-out labels.
        detail: Whether pixels are classified too. By default the masks decide; with strokes, they are.
        rebuild: Rebuild the upper level from a first labelling, and classify its regions.
        region_size: The pixels in a region, on average. By default it follows the images.
        working_pixels: A 2-D image with over twice as many pixels is shrunk to this many, and its borders are then
            moved back onto the full image's edges. By default that is done only where position matters.
        position: Whether place and direction in the image mean anything. By default the masks decide.
        max_samples: The most training regions that are kept. A lower number also shortens the pixels' training.
        spacing: The size of a voxel along each axis. Three values declare volumes. NIfTI, OME-TIFF and ImageJ
            files give their own.
        class_names: A list by id, or ``{id or (r, g, b): name}``.
        ignore: The mask values that mean "unlabelled", in place of the default rule.
        channel_axis: Where arrays have their channels.
        bands: The channels to use, counted from 0. By default, all.
        n_jobs: Worker processes, as in joblib.
        verbose: Show progress bars.
        random_state: Seeds training.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(3, (40, 48))
        >>> model = pyr.Annotator(max_samples=2000).fit(images[:2], masks[:2])
        >>> model.predict(images[2:])[0].shape
        (40, 48)
    """

    working_pixels_: float | None
    descriptor_: Descriptor
    stages_: list[Stage]
    stroke_model_: StrokeModel | None
    carry_over_: CarryOver | None

    def __init__(
        self,
        solver: SolverLike | None = None,
        *,
        features: Callable[[Floats], Any] | None = None,
        classifier: Any = None,
        factors: Sequence[str] = FACTORS,
        detail: bool | None = None,
        rebuild: bool = True,
        region_size: float | None = None,
        working_pixels: float | None = None,
        position: bool | None = None,
        max_samples: int = 350_000,
        spacing: Sequence[float] | None = None,
        class_names: Any = None,
        ignore: Any = None,
        channel_axis: int | None = -1,
        bands: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.solver, self.features, self.classifier = solver, features, classifier
        self.factors, self.detail, self.rebuild = factors, detail, rebuild
        self.region_size, self.position, self.max_samples, self.spacing = region_size, position, max_samples, spacing
        self.working_pixels = working_pixels
        self.class_names, self.ignore, self.channel_axis, self.bands = class_names, ignore, channel_axis, bands
        self.n_jobs, self.verbose, self.random_state = n_jobs, verbose, random_state

    @property
    def weights_(self) -> dict[str, float]:
        """The weight of each group over regions."""
        weights = {} if self.stroke_model_ is None else self.stroke_model_.weights(self.factors)
        for stage in self.stages_:
            last = stage.stages[-1] if isinstance(stage, UpperLevel) else stage
            if isinstance(last, Weights | Calibration):
                weights = last.reweighed(weights)
        return {name: weight for name, weight in weights.items() if weight}

    def fit_scribbles(self, image: Source | Iterable[Source], strokes: Source | Iterable[Source]) -> Self:
        """Learn from strokes. On the images that they were drawn on, they also spread along the region graph.

        The canvas is unlabelled. That is 0, as in napari and scikit-image, unless 255 or negative values fill
        most of the picture.

        Args:
            image: An array or a path, or a list of them. A volume may have strokes on a few planes.
            strokes: A mask of the image's size or a file of polygons; or a list with one, or None, for each image.

        Returns:
            The fitted model.
        """
        is_one = is_one_image(strokes, self.n_axes)
        if is_one and isinstance(image, list | tuple) and not is_one_image(image, self.n_axes):
            raise ValueError("Give the images and the strokes both as lists, or neither.")
        given: Any = ([image], [strokes]) if is_one else (image, strokes)
        examples = [example for example in pair_up(*given) if example.mask is not None]
        if not examples:
            raise ValueError("No image has strokes.")
        with self._fitting():
            self._start_fitting()
            examples = self._pieces([as_strokes(example) for example in examples], training=True)
            shapes = self._survey(examples, strokes=True)
            self.stroke_model_, self._canvases = fit_to_strokes(self, examples, shapes)
        return self

    def fit_keywords(
        self, images: Iterable[Source], keywords: Keywords, masks: Iterable[Source | None] | None = None
    ) -> Self:
        """Learn to label pixels from the words that go with each image, and from any masks.

        Every pixel is taken to show one of its image's keywords. Class ids follow ``class_names``, or else the
        words' alphabetical order. See docs/keywords.md.

        Args:
            images: A list of arrays ``(rows, columns[, channels])`` or paths, of any sizes.
            keywords: For each image, a list of words or class ids. It may be None if the image has a mask.
            masks: For each image, a mask or None. ``class_names`` says which word each value stands for.

        Returns:
            The fitted model.

        Raises:
            ValueError: If a keyword is not in ``class_names``, or all images have the same keywords and no mask.

        Examples:
            >>> import numpy as np
            >>> import pyramids as pyr
            >>> colours = {"sky": (90, 150, 250), "grass": (40, 160, 40), "sand": (230, 200, 120)}
            >>> keywords = [["sky", "grass"], ["sand", "sky"], ["grass", "sand"]]
            >>> images = [np.uint8([[colours[word]] * 16 for word in np.repeat(pair, 8)]) for pair in keywords]
            >>> model = pyr.Annotator(max_samples=300).fit_keywords(images, keywords)
            >>> model.legend_.names
            ('grass', 'sand', 'sky')
            >>> sorted(model.annotate(images[0]).keywords())
            ['grass', 'sky']
        """
        examples = pair_up(images, masks)
        words = self._word_lists(keywords, len(examples), self.class_names)
        with self._fitting():
            self._start_fitting()
            shapes = self._survey(examples, words=words)
            self.stages_ = fit_to_keywords(self, examples, shapes, words)
        return self

    def takes_in_blocks(self, path: str | PathLike[str]) -> bool:
        return self.n_axes == 2 and self.working_pixels_ is None and is_large_raster(Path(path))

    def survey_raster(self, path: str | PathLike[str]) -> Lighting:
        """What `label_window` must know of a whole raster, so that all its blocks are seen alike.

        Args:
            path: A file that it `takes_in_blocks`.
        """
        corner = self._read(Example(0, Crop(Path(path), (slice(0, 1), slice(0, 1)))))
        pieces = patchwork(lambda window: self.read(Crop(Path(path), window)), corner.geometry.shape)
        prepared = self._prepare(corner._replace(image=pieces))
        if prepared.valid is not None and not prepared.valid.any():
            return Lighting(None, None)
        return Lighting(prepared.value_range, self._overview(prepared.image))

    def label_window(
        self, path: str | PathLike[str], window: Window, lighting: Lighting, probabilities: bool
    ) -> Outcome:
        """`label_file` for one window of a raster.

        Args:
            path: A file that it `takes_in_blocks`.
            window: Slices of rows and columns.
            lighting: From `survey_raster`.
            probabilities: Whether those are wanted too.
        """
        decoded = self._read(Example(0, Crop(Path(path), window)))
        prepared = self._prepare(decoded, lighting.value_range)
        if prepared.valid is None or prepared.valid.any():
            return self._outcome(decoded.image, prepared, probabilities, lighting.overview)
        nothing = np.full((*prepared.valid.shape, len(self.legend_)), np.nan, np.float32)
        return Outcome(decoded.image, np.full(prepared.valid.shape, -1), nothing[..., 0], nothing)

    def _pieces(self, examples: list[Example], training: bool) -> list[Example]:
        keeps_scale = not (self.position or self.working_pixels) if training else self.working_pixels_ is None
        return in_windows(examples, training) if keeps_scale else examples

    def _overview(self, pieces: Floats) -> Floats | None:
        """The features by which a stroke model matches the lighting of an image, from a `patchwork` of it."""
        if self.stroke_model_ is None:
            return None
        return self._canvas(self.stroke_model_.viewpoint, views.Scaled.of(np.ma.getdata(pieces), None)).rows

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_canvases"}

    def _settle_axes(self, examples: list[Example]) -> None:
        super()._settle_axes(examples)
        self.working_pixels_ = self.working_pixels if self.n_axes == 2 else None

    def _start_fitting(self) -> None:
        """Check the settings before the long part, and forget any earlier training."""
        get_solver(self._solver, "minimise")
        if isinstance(self.factors, str):
            raise ValueError(f"factors= takes a list, as in [{self.factors!r}].")
        if unknown := set(self.factors) - {*FACTORS, *RELATIONS}:
            raise ValueError(f"Unknown factors {sorted(unknown)}. Choose from {', '.join(FACTORS + RELATIONS)}.")
        if not (self.features is None or callable(self.features)):
            raise ValueError(f"features= takes pyr.Dinov2() or a function, not {self.features!r}.")
        if any(
            size is not None and not size >= 1 for size in (self.region_size, self.working_pixels, self.max_samples)
        ):
            raise ValueError("region_size, working_pixels and max_samples must be at least 1.")
        self.stages_, self.stroke_model_, self.carry_over_ = [], None, None
        for name in ("descriptor_", "_canvases"):
            self.__dict__.pop(name, None)

    def _fit(self, examples: list[Example], shapes: list[tuple[int, ...]]) -> None:
        self._start_fitting()
        if are_sparse_polygons(examples, shapes):
            self.stroke_model_, self._canvases = fit_to_strokes(self, examples, shapes)
        else:
            self.stages_ = fit_to_masks(self, examples, shapes)

    @property
    def _solver(self) -> SolverLike:
        return QUICK_SOLVER if self.solver is None else self.solver

    @property
    def _tile_pixels(self) -> float:
        if not hasattr(self, "descriptor_"):  # it learns from strokes
            return views.TILE_PIXELS
        return min(
            views.TILE_PIXELS, max(_TILE_REGIONS * self.descriptor_.region_size, 2 * (self.working_pixels_ or 0))
        )

    def _tiles(self, shape: tuple[int, ...]) -> list[Tile]:
        """An image that must keep its scale, and is too large for one graph, is labelled in tiles."""
        is_one = self.working_pixels_ or math.prod(shape) <= 2 * self._tile_pixels
        return list(tiles_of_shape(shape, shape) if is_one else tiles(shape, self._tile_pixels))

    def _feature_map(self, image: Floats) -> Floats | None:
        if self.features is None:
            return None
        found = np.asarray(self.features(image), np.float32)
        if found.ndim != image.ndim or seems_channels_first(found.shape, image.shape[:-1]):
            raise ValueError(f"features= must return {image.ndim - 1} spatial axes, then channels, not {found.shape}.")
        return found

    def _annotate(self, image: Floats, roi: Any = None, superpixels: Any = None) -> Annotation:
        whole = views.whole(image.shape[:-1])
        if self.stroke_model_ is None:
            return self._solved(self._mask_learner(image, whole, roi, superpixels))
        digest, is_whole = digest_of(image), roi is None and superpixels is None
        scaled = views.Scaled.of(image, self.working_pixels_ if is_whole else None)
        canvas: Canvas | None = getattr(self, "_canvases", {}).get(digest) if is_whole else None
        canvas = canvas or self._canvas(self.stroke_model_.viewpoint, scaled, roi, superpixels)
        strokes = stored_strokes(self.stroke_model_, digest, image.shape[:-1])
        return self._solved(self._stroke_learner(canvas, scaled, digest, strokes, is_whole, superpixels is None))

    def _mask_learner(self, image: Floats, window: Window, roi: Any = None, superpixels: Any = None) -> MaskLearner:
        piece = np.ascontiguousarray(image[window])
        scaled = views.Scaled.of(piece, self.working_pixels_ if roi is None and superpixels is None else None)
        small, feature_map = scaled.image, self._feature_map(scaled.image)
        frame = views.frame_of(window, (image if small is piece else small).shape[:-1])
        stages, pixel_level = self.stages_, None
        if isinstance(last := stages[-1], PixelLevel):
            # The user's own superpixels are the finest level.
            stages, pixel_level = (stages[:-1], last) if superpixels is None else (stages[:-2], None)
        with single_threaded_blas():
            found = self.descriptor_(small, feature_map, frame, self._spacing, roi, superpixels)
            draft = apply_stages(stages, Draft(small, found, Pyramid([found.level]), self._solver, self._spacing))
        return MaskLearner(draft, pixel_level, scaled, self.carry_over_)

    def _canvas(self, viewpoint: Viewpoint, scaled: views.Scaled, roi: Any = None, superpixels: Any = None) -> Canvas:
        return viewpoint.canvas(scaled.image, self._feature_map(scaled.image), self._spacing, roi, superpixels)

    def _stroke_learner(
        self,
        canvas: Canvas,
        scaled: views.Scaled,
        digest: str,
        strokes: Ints | None,
        is_whole: bool = True,
        may_have_pixels: bool = True,
        overview: Floats | None = None,
    ) -> StrokeLearner:
        assert self.stroke_model_ is not None
        factors = [*self.factors, *["pixels"] * (self.detail is not False and may_have_pixels)]
        strokes = None if strokes is None else scaled.strokes(strokes)
        # Over the regions, one round of cuts is quicker than TRW-S while classes are few, and reaches a lower energy.
        solver = Expansion(max_iter=1) if self.solver is None and len(self.legend_) <= _FEW_CLASSES else self._solver
        return StrokeLearner(self.stroke_model_, canvas, scaled, digest, strokes, factors, solver, is_whole, overview)

    def _solved(self, learner: MaskLearner | StrokeLearner, strokes: Ints | None = None) -> Annotation:
        solver = pixel_solver(len(self.legend_)) if learner.has_pixels and self.solver is None else self._solver
        drawn = learner(strokes)._asdict()
        return Annotation.of(legend=self.legend_, solver=solver, learner=learner, strokes=strokes, **drawn)

    def _per_pixel(self, image: Floats, reads: Readers, overview: Floats | None = None) -> list[Array]:
        shape, stroke_model = image.shape[:-1], self.stroke_model_
        if len(pieces := self._tiles(shape)) == 1 and overview is None:
            return super()._per_pixel(image, reads)
        digest = "" if stroke_model is None or overview is not None else digest_of(image)
        strokes = None if stroke_model is None else stored_strokes(stroke_model, digest, shape)
        if overview is None and strokes is None:
            overview = self._overview(patchwork(image.__getitem__, shape))

        def learner(window: Window) -> MaskLearner | StrokeLearner:
            if stroke_model is None:
                return self._mask_learner(image, window)
            scaled = views.Scaled.of(np.ascontiguousarray(image[window]), None)
            canvas = self._canvas(stroke_model.viewpoint, scaled)
            drawn = strokes[window] if strokes is not None and strokes[window].max() >= 0 else None
            return self._stroke_learner(canvas, scaled, digest, drawn, is_whole=False, overview=overview)

        @functools.cache
        def layers_of(number: int) -> list[Array]:
            found = self._solved(learner(pieces[number].window))
            return [found.indices().astype(np.int16), *(read(found) for read in reads)]

        wholes: list[Array] = []
        for number, (_, core, _) in enumerate(pieces):
            _, *parts = stitched(number, pieces, layers_of)
            wholes = wholes or [np.empty(shape + part.shape[len(shape) :], part.dtype) for part in parts]
            for whole, part in zip(wholes, parts):
                whole[core] = part
        return wholes

    def _facts(self) -> dict[str, Any]:
        facts = super()._facts() | {"weights": ", ".join(f"{name} {w:.2g}" for name, w in self.weights_.items())}
        if self.stroke_model_ is not None:
            return facts | {"images with strokes": len(self.stroke_model_.strokes)}
        return facts | {
            "pixels in a region": round(self.descriptor_.region_size),
            "position matters": self.descriptor_.position,
            "pixels are classified": isinstance(self.stages_[-1], PixelLevel),
        }
