"""What the two spatial-HMM annotators share: block observations, and block labels from masks."""

from typing import Any

import numpy as np

from graphmodels.arrays import Floats, Ints
from pyramids.annotators.examples import Example
from pyramids.features.gabor import N_ENERGIES, gabor_and_colour
from pyramids.pixels import perceptual
from pyramids.structure.blocks import BlockGrid, block_grid
from pyramids.structure.sums import count_codes

FEATURES = ("paper", "extended")


def observe(image: Floats, block_size: Any, features: str) -> tuple[BlockGrid, Floats]:
    """The blocks and their observations.

    "paper" is the Gabor energies and mean colour. "extended" has the logs of the energies, which suit
    Gaussians better; the mean and log spread of Lab colour; and the block's height in the image.
    """
    if features not in FEATURES:
        raise ValueError(f"Unknown features {features!r}. Choose from {FEATURES}.")
    blocks = block_grid(image, block_size)
    if features == "paper":
        return blocks, gabor_and_colour(image, blocks)
    colours = perceptual(image)
    energies = gabor_and_colour(image, blocks)[..., :N_ENERGIES].reshape(blocks.n_regions, -1)
    means, squares = blocks.mean(colours), blocks.mean(colours * colours)
    heights = (np.arange(blocks.n_regions)[:, None] // blocks.shape[1] + 0.5) / blocks.shape[0]
    rows = np.hstack([np.log(energies + 0.005), means, np.log(np.maximum(squares - means**2, 0) + 1) / 2, heights])
    return blocks, rows.reshape(*blocks.shape, -1)


def block_labels(blocks: BlockGrid, truth: Ints, n_classes: int, junction: float | None) -> Ints:
    """Each block's majority class, or -1. One whose majority is below ``junction`` gets state ``n_classes``."""
    counts = count_codes(truth, n_classes, blocks.label_image(), blocks.n_regions)
    labels = np.where(counts.max(axis=1) < (junction or 0) * counts.sum(axis=1), n_classes, counts.argmax(axis=1))
    return np.where(counts.any(axis=1), labels, -1).reshape(blocks.shape)


def training_blocks(model: Any, example: Example, block_size: Any = None) -> tuple[Floats, Ints | None]:
    """An example's observations, and its block labels if it has a mask."""
    image, truth, _, _ = model._load(example)
    blocks, observations = observe(image, block_size or model.block_size, model.features)
    if example.mask is None:
        return observations, None
    return observations, block_labels(blocks, truth, len(model.legend_), model.junction)


def bounded(examples: list[Example], shapes: list[tuple[int, ...]], model: Any, most: int = 1_000_000) -> list[Example]:
    """An even selection of the examples that has about ``most`` blocks at most."""
    if model.junction is not None and not 0 < model.junction <= 1:
        raise ValueError(f"junction is a share of a block, from 0 to 1, not {model.junction}.")
    n_blocks = sum(np.prod(np.ceil(np.divide(shape, np.maximum(model.block_size, 1)))) for shape in shapes)
    return examples[:: int(np.ceil(n_blocks / most))]
