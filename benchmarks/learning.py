"""Training chain CRFs, beside CRFsuite."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import row, run_parts, timed
from scipy import sparse
from sklearn.datasets import load_digits

import graphmodels as gm

_L2, _CLOSE = 1.0, 1e-3
Sequences = list[tuple[Any, np.ndarray]]


def _labels(rng: np.random.Generator, count: int, n_labels: int) -> list[np.ndarray]:
    steps = rng.dirichlet(np.full(n_labels, 0.3), n_labels).cumsum(axis=1)[:, :-1]
    labels = rng.integers(n_labels, size=(count, 20))
    for place in range(1, 20):
        labels[:, place] = (steps[labels[:, place - 1]] < rng.random((count, 1))).sum(axis=1)
    return [each[: rng.integers(5, 21)] for each in labels]


def _digits(count: int) -> Sequences:
    """scikit-learn's digits in black and white, with a fifth of the pixels flipped."""
    rng, (images, digits) = np.random.default_rng(0), load_digits(return_X_y=True)
    of_digit = [images[digits == digit] > 7 for digit in range(10)]
    return [
        (np.array([rng.choice(of_digit[digit]) for digit in labels]) ^ (rng.random((len(labels), 64)) < 0.2), labels)
        for labels in _labels(rng, count, 10)
    ]


def _words(count: int) -> Sequences:
    """Eight of 5,000 features at each place, with Zipf's frequencies. Three of them depend on its label, of 12."""
    rng, sequences = np.random.default_rng(0), []
    for labels in _labels(rng, count, 12):
        words = (rng.zipf(1.3, (len(labels), 8)) + np.outer(labels, [1, 7, 400, 0, 0, 0, 0, 0])) % 5000
        present = sparse.csr_array(
            (np.ones(words.size, bool), (np.arange(words.size) // 8, words.ravel())), (len(labels), 5000)
        )
        sequences.append((present, labels))
    return sequences


def _crfsuite(sequences: Sequences, n_iterations: int) -> tuple[float, float, list[float]]:
    """The seconds to hand it the data and to train, and the loss after each iteration."""
    import pycrfsuite

    items = [[list(map(str, np.flatnonzero(each))) for each in sparse.csr_array(x).toarray()] for x, _ in sequences]
    options = {"feature.possible_states": True, "feature.possible_transitions": True}
    trainer = pycrfsuite.Trainer("lbfgs", {"c2": _L2 / 2, "max_iterations": n_iterations, **options}, verbose=False)
    building = timed(lambda: [trainer.append(x, list(map(str, y))) for x, (_, y) in zip(items, sequences)], 1, False)[0]
    with tempfile.TemporaryDirectory() as folder:
        training = timed(lambda: trainer.train(str(Path(folder, "model"))), 1, False)[0]
    return building, training, [each["loss"] for each in trainer.logparser.iterations]


def _graphs(sequences: Sequences) -> list[gm.FactorGraph]:
    n_labels = 1 + max(y.max() for _, y in sequences)
    steps = np.zeros((n_labels, n_labels))
    return [
        gm.FactorGraph(
            np.full(len(y), n_labels), {"seen": gm.LinearUnary(x), "next": gm.Table(gm.grid_edges(y.shape), steps)}
        )
        for x, y in sequences
    ]


def chains(data: Path) -> None:
    """seconds until the same penalised loss is within 0.1% of CRFsuite's last; each side is told when to stop"""
    row("data", "places", "loss", "CRFsuite's", "steps", "its", "training (s)", "its", "ratio", "with building")
    for make, count in ((_digits, 200), (_digits, 2000), (_words, 2000)):
        sequences = make(count)
        labels, losses = [y for _, y in sequences], _crfsuite(sequences, 1000)[2]
        goal, n_places = (1 + _CLOSE) * losses[-1], sum(map(len, labels))
        their_steps = 1 + int(np.argmax(np.array(losses) <= goal))
        their_building, theirs = np.min([_crfsuite(sequences, their_steps)[:2] for _ in range(3)], axis=0).tolist()
        building, graphs = timed(lambda s=sequences: _graphs(s), 3, False)

        def reached(parameters: gm.Parameters, goal: float = goal / n_places) -> bool:
            return parameters.losses[-1] <= goal

        ours, learnt = timed(
            lambda g=graphs, y=labels: gm.learn(g, y, tables=["next"], l2=_L2, max_iter=1000, callback=reached)
        )
        totals = f"{learnt.losses[-1] * n_places:.1f}", f"{losses[their_steps - 1]:.1f}"
        ratios = theirs / ours, (their_building + theirs) / (building + ours)
        row(make.__name__[1:], n_places, *totals, len(learnt.losses), their_steps, ours, theirs, *ratios)


if __name__ == "__main__":
    run_parts(__doc__, chains)
