"""Scene recognition with one spatial HMM for each category."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import ClassifierTags

from graphmodels import LBP, FactorGraph, SolverLike, SpatialHMM, get_solver, marginals, solve
from graphmodels.arrays import Array, Floats, Ints, check_counts, softmin
from graphmodels.compiled import single_threaded_blas
from pyramids.annotators.annotation import Annotation
from pyramids.annotators.base import ImageEstimator, Prepared, require_masks
from pyramids.annotators.examples import Example, Source, pair_up
from pyramids.annotators.spatial.blocks import bounded, observe, training_blocks
from pyramids.io.masks.legend import Legend, numbered
from pyramids.io.products import Outcome, with_gaps
from pyramids.metrics import Scores, confusion
from pyramids.models.multiresolution import multiresolution_graph, parent_costs
from pyramids.structure.blocks import block_grid
from pyramids.structure.pyramid import Pyramid

_BP = LBP(max_iter=20, tol=1e-2)


@dataclass(frozen=True, eq=False)
class Scene:
    """What `SceneAnnotator` found in one image.

    Attributes:
        category: The category with the highest score.
        scores: Each category's log score.
        states: ``(rows, columns)`` states of the blocks under that category's model.
        graph: The graph of that model.
        annotation: The blocks' classes, or None if the model was trained without masks.
    """

    category: Any
    scores: dict[Any, float]
    states: Ints
    graph: FactorGraph
    annotation: Annotation | None

    @property
    def keywords(self) -> dict[str, float]:
        """Every class that occurs, with its share of the area. States learnt without masks have no names."""
        return self.annotation.keywords() if self.annotation else {}


class SceneAnnotator(ImageEstimator):
    """Recognise an image's category by the forward score, and label its blocks with that category's HMM.

    Args:
        n_states: Each category's states, learnt by EM. With masks, the classes are the states.
        block_size: In pixels: one number, or (height, width).
        features: "paper" is Yu and Ip's 16 Gabor energies and mean colour. "extended" is the log energies, the mean
            and spread of Lab colour, and the block's height in the image.
        form: "product" or "normalised"; see `graphmodels.SpatialHMM`.
        resolutions: More than 1 gives the multiresolution model, in which each block also depends on its
            parent, of twice the size. It is scored and solved by BP.
        junction: The share that a block's majority class needs, or the block is mixed; see `SpatialHMMAnnotator`.
        shrinkage: How far each state's covariance is drawn to the pooled one; see `graphmodels.SpatialHMM`.
        n_iter: The most EM iterations.
        solver: A solver or its name, which labels the blocks.
        class_names: A list by id, or ``{id or (r, g, b): name}``.
        ignore: The mask values that mean "unlabelled", in place of the default rule.
        channel_axis: Where arrays have their channels.
        bands: The channels to use, counted from 0. By default, all.
        n_jobs: Worker processes, as in joblib.
        verbose: Show progress bars.
        random_state: Seeds EM.

    Attributes:
        classes_: The categories.
        hmms_: For each category, its `graphmodels.SpatialHMM` at each resolution.

    References:
        F. Yu and H. H. S. Ip, "Automatic Semantic Annotation of Images Using Spatial Hidden Markov Model",
        IEEE International Conference on Multimedia and Expo (ICME), 2006.

    Examples:
        >>> import pyramids as pyr
        >>> images, _ = pyr.composed_scenes(4, (48, 64))
        >>> flipped = [image[::-1] for image in images]
        >>> model = pyr.SceneAnnotator(n_states=3, block_size=8)
        >>> model = model.fit(images[:3] + flipped[:3], ["upright"] * 3 + ["flipped"] * 3)
        >>> model.predict([images[3], flipped[3]]).tolist()
        ['upright', 'flipped']
    """

    def __init__(
        self,
        n_states: int = 12,
        *,
        block_size: Any = 32,
        features: str = "extended",
        form: str = "normalised",
        resolutions: int = 1,
        junction: float | None = None,
        shrinkage: float = 20.0,
        n_iter: int = 3,
        solver: SolverLike = "hmm2d",
        class_names: Any = None,
        ignore: Any = None,
        channel_axis: int | None = -1,
        bands: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_states, self.block_size, self.features, self.form = n_states, block_size, features, form
        self.resolutions, self.junction, self.shrinkage = resolutions, junction, shrinkage
        self.n_iter, self.solver = n_iter, solver
        self.class_names, self.ignore, self.channel_axis, self.bands = class_names, ignore, channel_axis, bands
        self.n_jobs, self.verbose, self.random_state = n_jobs, verbose, random_state

    def fit(self, images: Iterable[Source], categories: Iterable[Any], masks: Iterable[Source] | None = None) -> Self:
        """Fit one spatial HMM to the images of each category.

        Args:
            images: Arrays or paths, of any sizes.
            categories: One category for each image.
            masks: One mask for each image. Their classes become the states, and so give keywords. Without masks,
                EM learns unnamed states.

        Returns:
            This model, fitted.
        """
        check_counts(resolutions=self.resolutions)
        get_solver(self.solver, "minimise")
        examples = pair_up(images, masks)
        classes, membership = np.unique(_categories(categories, examples), return_inverse=True)
        if masks is not None:
            require_masks(examples)
        members = [np.flatnonzero(membership == index) for index in range(len(classes))]
        with self._fitting():
            shapes = self._survey(examples)
            self.classes_, self.has_keywords_ = classes, masks is not None
            items = [bounded([examples[i] for i in each], [shapes[i] for i in each], self, 200_000) for each in members]
            self.hmms_, self.parent_costs_ = map(list, zip(*self._map(_fit_category, items, "categories")))
        return self

    def decision_function(self, images: Iterable[Source]) -> Floats:
        """Score each image under each category's HMM.

        Args:
            images: Arrays or paths, of any sizes.

        Returns:
            ``(n_images, n_categories)`` log scores, in the order of ``classes_``.
        """
        self._check_fitted()
        return np.array(self._map_images(_scores, pair_up(images), "recognising"))

    def predict(self, images: Iterable[Source]) -> Array:
        """Recognise each image's category.

        Args:
            images: Arrays or paths, of any sizes.

        Returns:
            ``(n_images,)`` the categories with the highest scores.
        """
        best = self.decision_function(images).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, images: Iterable[Source]) -> Floats:
        """The scores as probabilities. Blocks count as separate evidence, so these are overconfident.

        Args:
            images: Arrays or paths, of any sizes.

        Returns:
            ``(n_images, n_categories)`` rows that sum to 1, in the order of ``classes_``.
        """
        return softmin(-self.decision_function(images))

    def score(self, images: Iterable[Source], categories: Iterable[Any]) -> float:
        """The recognition rate.

        Args:
            images: Arrays or paths, of any sizes.
            categories: Each image's true category.

        Returns:
            The share of images whose category is predicted correctly.
        """
        return self.evaluate(images, categories).pixel_accuracy

    def evaluate(self, images: Iterable[Source], categories: Iterable[Any]) -> Scores:
        """Compare predicted categories with true ones.

        Args:
            images: Arrays or paths, of any sizes.
            categories: Each image's true category.

        Returns:
            `Scores` that count images, where those of other annotators count pixels.
        """
        predicted, known = self.decision_function(images).argmax(axis=1), self.classes_.tolist()
        given = _categories(categories, predicted).tolist()
        truth = np.array([known.index(each) if each in known else len(known) for each in given])
        unseen = Counter(str(each) for each in given if each not in known)
        return Scores(confusion(truth, predicted, len(known)), tuple(map(str, known)), dict(unseen), unit="image")

    def annotate(self, image: Source) -> Scene:
        """Recognise one image, and label its blocks.

        Args:
            image: An array or a path.

        Returns:
            A record of its ``category``, each category's log ``scores``, the ``(rows, columns)`` ``states`` of its
            blocks and their ``graph``. A model trained with masks also gives ``keywords`` and an ``annotation``.
        """
        self._check_fitted()
        return self._annotate(self._load(Example(0, image)))

    def factor_graph(self, image: Source) -> FactorGraph:
        """The image's graph under the model of its best category.

        Args:
            image: An array or a path.

        Returns:
            A graph with one variable for each block.
        """
        return self.annotate(image).graph

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()  # so that folds are stratified
        return tags

    def _annotate(self, prepared: Prepared) -> Scene:
        levels, observations = self._observe(prepared.image)
        scores = self._log_scores(levels, observations)
        best = int(np.argmax(scores))
        graph, solver = self._graph(best, levels, observations), self.solver
        if self.resolutions > 1 and solver == "hmm2d":
            solver = _BP
        solution = solve(graph, solver)
        states = solution.labels.ravel()
        categories = self.classes_.tolist()
        annotation = None
        if self.has_keywords_:
            annotation = Annotation(
                levels, graph, states, self.legend_, solver, valid=prepared.valid, lower_bound=solution.lower_bound
            )
        finest = levels.split(states)[0].reshape(levels[0].shape)
        return Scene(categories[best], dict(zip(categories, scores)), finest, graph, annotation)

    @property
    def output_legend(self) -> Legend:
        """The classes of the masks that `label_file` gives: numbered states, if the model was trained without masks."""
        return self.legend_ if self.has_keywords_ else numbered(self.n_states, "state ")

    def label_file(self, path: str, probabilities: bool = False) -> Outcome:
        decoded = self._read(Example(0, path))
        prepared = self._prepare(decoded)
        scene = self._annotate(prepared)
        if (found := scene.annotation) is None:
            indices = block_grid(prepared.image, self.block_size).paint(scene.states)
            indices = indices if prepared.valid is None else np.where(prepared.valid, indices, -1)
            return Outcome(decoded.image, indices, facts={"keywords": {}, "category": scene.category})
        indices = found.indices()
        chances = with_gaps(found.probabilities(), indices) if probabilities else None
        return Outcome(
            decoded.image, indices, with_gaps(found.uncertainty(), indices), chances, {"category": scene.category}
        )

    def _observe(self, image: Floats) -> tuple[Pyramid, list[Floats]]:
        found = [observe(image, self._block_size(height), self.features) for height in range(self.resolutions)]
        return found[0][0].quadtree(self.resolutions), [observations for _, observations in found]

    def _block_size(self, height: int) -> Any:
        return (np.asarray(self.block_size) << height).tolist()

    def _graph(self, category: int, levels: Pyramid, observations: list[Floats]) -> FactorGraph:
        if self.resolutions == 1:
            return self.hmms_[category][0].factor_graph(observations[0])
        return multiresolution_graph(levels, observations, self.hmms_[category], self.parent_costs_[category])

    def _log_scores(self, levels: Pyramid, observations: list[Floats]) -> list[float]:
        if self.resolutions == 1:
            with single_threaded_blas():
                return [hmms[0].score(observations[0]) for hmms in self.hmms_]
        return [marginals(self._graph(index, levels, observations), _BP).log_z for index in range(len(self.hmms_))]

    def _facts(self) -> dict[str, Any]:
        keywords = ", ".join(self.legend_.names) if self.has_keywords_ else "none: trained without masks"
        return {"categories": ", ".join(map(str, self.classes_)), "keywords": keywords}


def _categories(categories: Iterable[Any], images: Any) -> Array:
    array = np.array(list(categories))
    if array.shape != (len(images),):
        raise ValueError(f"Expected one category for each of {len(images)} images, but got shape {array.shape}.")
    return array


def _scores(model: SceneAnnotator, example: Example) -> list[float]:
    return model._log_scores(*model._observe(model._load(example).image))


def _fit_category(model: SceneAnnotator, examples: list[Example]) -> tuple[list[SpatialHMM], list[Floats]]:
    n_states = len(model.legend_) + (model.junction is not None) if model.has_keywords_ else model.n_states
    settings: Any = {name: getattr(model, name) for name in ("form", "shrinkage", "n_iter")} | {
        "random_state": model.seed_
    }
    hmms, states = [], []
    for height in range(model.resolutions):
        grids, labels = zip(*(training_blocks(model, example, model._block_size(height)) for example in examples))
        hmms.append(SpatialHMM(n_states, **settings).fit(grids, labels if model.has_keywords_ else None))
        states.append([hmms[-1].predict(grid) for grid in grids] if model.resolutions > 1 else [])
    return hmms, [parent_costs(below, above, n_states) for below, above in itertools.pairwise(states)]
