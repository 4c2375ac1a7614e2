"""Structured factors, annealing and log Z, beside the peers that specialise in each."""

import math
from pathlib import Path

import families
import numpy as np
from common import row, run_parts, timed
from scipy import sparse
from uai import _rows

import graphmodels as gm

_BITS, _WORDS, _READS = 960, 100, 8
_HARD_SUDOKU = "8..........36......7..9.2...5...7.......457.....1...3...1....68..85...1..9....4.."  # by Arto Inkala


def codes(data: Path) -> None:
    """sum-product on 960 bits against ldpc: 200 iterations on a hopeless word, then 100 noisy words"""
    from ldpc import BpDecoder

    row("degree", "an iteration (µs)", "ldpc", "ratio", "words lost", "ldpc", "a word (ms)", "ldpc")
    for degree, noise in ((6, 0.07), (12, 0.024), (30, 0.005)):
        checks, rng = families.parity_checks(_BITS, degree), np.random.default_rng(0)
        matrix = sparse.csr_matrix(
            (np.ones(checks.size, np.uint8), checks.ravel(), degree * np.arange(len(checks) + 1))
        )
        code, odds = gm.FactorGraph(np.full(_BITS, 2), [gm.Parity(checks)]), math.log((1 - noise) / noise)

        def ours(word, solver, code=code, odds=odds):
            return gm.marginals(
                code.with_groups(heard=gm.Unary(odds * np.eye(2)[1 - word])), solver
            ).probabilities.argmax(1)

        hopeless, options = (
            (rng.random(_BITS) < 0.3).astype(np.uint8),
            {"error_rate": noise, "bp_method": "product_sum"},
        )
        seconds, theirs = timed(lambda word=hopeless: ours(word, gm.LBP(200, tol=0)))[0] / 200, math.inf
        for schedule in ("parallel", "serial"):  # the quicker of its two
            peer = BpDecoder(matrix, max_iter=200, schedule=schedule, input_vector_type="received_vector", **options)
            theirs = min(theirs, timed(lambda peer=peer, word=hopeless: peer.decode(word))[0] / peer.iter)
        words, peer.max_iter = (rng.random((_WORDS, _BITS)) < noise).astype(np.uint8), 50
        (own_time, own_lost), (peer_time, peer_lost) = (
            timed(lambda decode=decode, words=words: sum(decode(word).any() for word in words), 1)
            for decode in (lambda word: ours(word, gm.LBP(50)), peer.decode)
        )
        row(degree, 1e6 * seconds, 1e6 * theirs, theirs / seconds, own_lost, peer_lost, 10 * own_time, 10 * peer_time)


def glasses(data: Path) -> None:
    """the time to reach dwave-samplers' mean energy over eight runs of 1,000 sweeps; our sweeps rise by steps of 1.4"""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    row("model", "its energy", "its ms", "our energy", "our sweeps", "our ms", "ratio")
    for name, graph in {
        "50×50, ±J": families.lattice_glass(2500),
        "dense, 200 spins": families.dense_glass(2500),
    }.items():
        (pairs,) = graph.groups.values()
        problem = dimod.BQM(
            {}, dict(zip(map(tuple, pairs.scopes.tolist()), -pairs.weights / 2)), pairs.weights.sum() / 2, "SPIN"
        )
        sampler = SimulatedAnnealingSampler()
        theirs, reads = timed(lambda p=problem, s=sampler: s.sample(p, num_reads=_READS, num_sweeps=1000, seed=0))
        for sweeps in (125 * 2 ** np.arange(0, 6, 0.5)).astype(int).tolist():
            ours, energies = timed(
                lambda g=graph, n=sweeps: [gm.solve(g, gm.Annealing(n), seed=k).energy for k in range(_READS)]
            )
            if np.mean(energies) <= reads.record.energy.mean() + 1e-6:
                break
        row(
            name,
            f"{reads.record.energy.mean():.1f}",
            1000 * theirs / _READS,
            f"{np.mean(energies):.1f}",
            sweeps,
            1000 * ours / _READS,
            theirs / ours,
        )


def label_costs(data: Path) -> None:
    """expansion to convergence on 128×128 pixels with 10 labels, against bkgco; building the model is timed too"""
    from bkgco import GCO

    costs = np.rint(100 * families.noisy_patches((128, 128), 10)).astype(np.int32) + 1000

    def ours() -> float:
        groups = [gm.Unary(costs), gm.Potts(gm.grid_edges((128, 128)), 40), gm.LabelCost(16_000)]
        return gm.solve(gm.FactorGraph(np.full((128, 128), 10), groups), "expansion").energy

    def theirs() -> float:
        with GCO.grid((128, 128), 10) as peer:
            peer.set_data_cost(costs).set_smooth_cost(40 * (1 - np.eye(10, dtype=np.int32))).set_label_cost(16_000)
            peer.expansion()
            return peer.compute_energy()

    (own_time, own), (peer_time, other) = timed(ours), timed(theirs)
    row("energy", "bkgco", "ms", "bkgco", "ratio")
    row(f"{own:.0f}", f"{other:.0f}", 1000 * own_time, 1000 * peer_time, peer_time / own_time)


def puzzles(data: Path) -> None:
    """a hard Sudoku and random 3-SAT of 150 variables at 4.2 clauses each, against toulbar2; building is timed too"""
    import pytoulbar2

    cells = np.arange(81).reshape(9, 9)
    units = np.vstack([cells, cells.T, cells.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)])
    given = {cell: int(digit) - 1 for cell, digit in enumerate(_HARD_SUDOKU) if digit != "."}
    problems = {"Sudoku": (81, 9, gm.AllDifferent(units), given, None)}
    for seed in range(3):
        problems[f"3-SAT, seed {seed}"] = 150, 2, gm.Clause(*(clauses := families.clauses(150, 4.2, seed))), {}, clauses

    def ours(n, n_states, group, evidence, clauses) -> str:
        try:
            return (
                "solved"
                if gm.solve(gm.FactorGraph([n_states] * n, [group]), evidence=evidence, time_limit=5).energy == 0
                else "gave up"
            )
        except gm.ImpossibleError:
            return "impossible"

    def theirs(n, n_states, group, evidence, clauses) -> str:
        peer = pytoulbar2.CFN(1)
        for variable in range(n):
            peer.AddVariable(f"x{variable}", range(n_states))
        for unit in units.tolist() if clauses is None else ():
            peer.AddAllDifferent(unit)
        for scope, states in zip(*clauses or ()):
            peer.AddCompactFunction(scope.tolist(), 0, [(1 - states).tolist()], [1])
        for cell, state in evidence.items():
            peer.AddFunction([cell], (np.arange(n_states) != state).astype(int).tolist())
        return "solved" if peer.Solve() else "impossible"

    row("problem", "ours", "ms", "toulbar2", "ms")
    gm.solve(gm.FactorGraph([2] * 30, [gm.Clause(*families.clauses(30, 3))]))
    for name, problem in problems.items():
        (own_time, own), (peer_time, other) = (
            timed(lambda f=each, p=problem: f(*p), 1, name == "Sudoku") for each in (ours, theirs)
        )
        row(name, own, 1000 * own_time, other, 1000 * peer_time)


def log_z(data: Path) -> None:
    """log10 Z of the UAI PR models"""
    row("model", "lower", "estimate", "upper", "reference", "within", "method", "seconds")
    for path, evidence, known in _rows(data, "PR"):
        seconds, found = timed(lambda p=path, e=evidence: gm.log_z(gm.read_uai(p, e)), 1, False)
        lower, estimate, upper = (value / math.log(10) for value in found[:3])
        within = lower - 1e-3 <= float(known["log10_z"]) <= upper + 1e-3
        row(
            path.stem,
            *(f"{value:.2f}" for value in (lower, estimate, upper)),
            known["log10_z"],
            within,
            found.method,
            seconds,
        )


if __name__ == "__main__":
    run_parts(__doc__, codes, glasses, label_costs, puzzles, log_z)
