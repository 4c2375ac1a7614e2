"""One spatial HMM over blocks: masks in, masks out."""

from collections.abc import Sequence
from typing import Any

from graphmodels import SolverLike, SpatialHMM, get_solver
from graphmodels.arrays import Floats
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.base import MaskAnnotator
from pyramids.annotators.examples import Example
from pyramids.annotators.spatial.blocks import bounded, observe, training_blocks
from pyramids.structure.pyramid import Pyramid


class SpatialHMMAnnotator(MaskAnnotator):
    """Label a grid of blocks with a spatial hidden Markov model that has one state for each class.

    A block's state depends on the states to its left and above, and emits the block's features from a Gaussian.

    Args:
        solver: A solver or its name. "hmm2d" is Yu and Ip's two-dimensional Viterbi search.
        block_size: In pixels: one number, or (height, width).
        features: "paper" is Yu and Ip's 16 Gabor energies and mean colour. "extended" is the log energies, the mean
            and spread of Lab colour, and the block's height in the image.
        form: "product" or "normalised"; see `graphmodels.SpatialHMM`.
        junction: If set, a training block whose majority class covers less than this share gets an
            extra state for mixed blocks, Junction. In a mask, it gives way to the most probable class.
        shrinkage: How far each state's covariance is drawn to the pooled one; see `graphmodels.SpatialHMM`.
        class_names: A list by id, or ``{id or (r, g, b): name}``.
        ignore: The mask values that mean "unlabelled", in place of the default rule.
        channel_axis: Where arrays have their channels.
        bands: The channels to use, counted from 0. By default, all.
        n_jobs: Worker processes, as in joblib.
        verbose: Show progress bars.

    Attributes:
        hmm_: The fitted `graphmodels.SpatialHMM`.

    References:
        F. Yu and H. H. S. Ip, "Automatic Semantic Annotation of Images Using Spatial Hidden Markov Model",
        IEEE International Conference on Multimedia and Expo (ICME), 2006.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(3, (48, 64))
        >>> model = pyr.SpatialHMMAnnotator(block_size=8).fit(images, masks)
        >>> model.predict(images[:1])[0].shape
        (48, 64)
        >>> model.hmm_.n_states
        4
    """

    def __init__(
        self,
        solver: SolverLike = "hmm2d",
        *,
        block_size: Any = 32,
        features: str = "paper",
        form: str = "product",
        junction: float | None = None,
        shrinkage: float = 20.0,
        class_names: Any = None,
        ignore: Any = None,
        channel_axis: int | None = -1,
        bands: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.solver, self.block_size, self.features, self.form = solver, block_size, features, form
        self.junction, self.shrinkage = junction, shrinkage
        self.class_names, self.ignore, self.channel_axis, self.bands = class_names, ignore, channel_axis, bands
        self.n_jobs, self.verbose = n_jobs, verbose

    def _fit(self, examples: list[Example], shapes: list[tuple[int, ...]]) -> None:
        get_solver(self.solver, "minimise")
        grids, labels = zip(*self._map(training_blocks, bounded(examples, shapes, self), "describing", threads=True))
        n_states = len(self.legend_) + (self.junction is not None)
        self.hmm_ = SpatialHMM(n_states, form=self.form, shrinkage=self.shrinkage).fit(grids, labels)

    def _annotate(self, image: Floats, roi: Any = None, superpixels: Any = None) -> Annotation:
        if roi is not None or superpixels is not None:
            raise ValueError("A spatial HMM labels a whole grid of blocks. For roi or superpixels, use Annotator.")
        blocks, observations = observe(image, self.block_size, self.features)
        return Annotation.of(Pyramid([blocks]), self.hmm_.factor_graph(observations), self.legend_, self.solver)
