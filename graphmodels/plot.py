"""Pictures of graphs, runs and transitions. Each takes ``ax=`` and returns the axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection

from graphmodels.arrays import Array
from graphmodels.display import colours
from graphmodels.inference.results import Solution
from graphmodels.model.graph import FactorGraph

_MOST_FACTORS, _MOST_NAMES = 5000, 80


def factor_graph(graph: FactorGraph, positions: Array | None = None, *, ax: Any = None) -> Any:
    """Draw a factor graph: circles or names for variables, and squares coloured by group for factors.

    Args:
        graph: Of up to 5,000 factors.
        positions: ``(n, 2)`` x and y of the variables. By default a grid keeps its shape, and other graphs get a
            spring layout.
        ax: The matplotlib axes to draw on. By default, new ones.

    Returns:
        The axes.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> gm.plot.factor_graph(graph).get_legend_handles_labels()[1]
        ['data', 'smooth']
    """
    if graph.n_factors + graph.n_variables > 2 * _MOST_FACTORS or graph.n_factors > _MOST_FACTORS:
        raise ValueError(f"{graph.n_factors:,} factors are too many to see. Draw a graph of a small crop.")
    is_named = graph.variables.names is not None and graph.n_variables <= _MOST_NAMES
    side = float(np.clip(1.7 * np.sqrt(graph.n_variables), 4.8, 13))  # inches, so that names have room
    ax = plt.subplots(figsize=(1.3 * side, side), layout="constrained")[1] if ax is None and is_named else axes(ax)
    places = _layout(graph) if positions is None else np.asarray(positions, float)
    spacing = max(np.ptp(places, axis=0).max(), 1) / np.sqrt(len(places))
    size = min(500, 9000 / len(places))
    for turn, ((name, group), colour) in enumerate(zip(graph.groups.items(), colours(len(graph.groups)) / 255)):
        if ends := [places[scope] for scope in group.scopes if len(scope)]:
            nudge = 0.32 * spacing * np.array([np.cos(turn + 0.8), np.sin(turn + 0.8)])
            centres = np.array([each.mean(axis=0) + nudge * (len(each) == 1) for each in ends])
            spokes = [(end, centre) for each, centre in zip(ends, centres) for end in each]
            ax.add_collection(LineCollection(spokes, colors=[colour], zorder=1))
            ax.scatter(*centres.T, s=size / 6, marker="s", color=colour, label=plain(name), zorder=2)
    if is_named:
        for variable, place in zip(graph.variables.names or (), places):
            outline = {"boxstyle": "round,pad=0.3,rounding_size=0.8", "facecolor": "white", "linewidth": 0.8}
            ax.text(*place, plain(variable), ha="center", va="center", fontsize=8, zorder=4, bbox=outline)
        ax.update_datalim(places)
    else:
        ax.scatter(*places.T, s=size, facecolor="white", edgecolor="black", zorder=3)
        for index, place in enumerate(places if len(places) <= 40 else []):
            ax.text(*place, str(index), ha="center", va="center", fontsize=8, zorder=4)
    ax.set(aspect="auto" if is_named else "equal", xmargin=0.1, ymargin=0.1)
    ax.autoscale_view()
    ax.set_axis_off()
    side_legend(ax)
    return ax


def history(results: Solution | Mapping[str, Solution], *, ax: Any = None) -> Any:
    """Plot energy (solid) and lower bound (dashed) against time.

    Args:
        results: A `Solution`, a `Comparison`, or ``{name: solution}``.
        ax: The matplotlib axes to draw on. By default, new ones.

    Returns:
        The axes.

    Examples:
        >>> import graphmodels as gm
        >>> groups = {"data": gm.Unary([[0, 2], [3, 0]]), "smooth": gm.Potts([(0, 1)])}
        >>> graph = gm.FactorGraph([2, 2], groups)
        >>> gm.plot.history(gm.solve(graph, "icm")).get_ylabel()
        'energy'
    """
    ax = axes(ax)
    named = results if isinstance(results, Mapping) else {results.solver: results}
    for (name, result), colour in zip(named.items(), colours(len(named)) / 255):
        last = (0, result.seconds, result.energy, result.lower_bound)
        _, seconds, energies, bounds = np.array([*result.history, last]).T
        ax.step(seconds, energies, "o-", where="post", markevery=[-1], color=colour, label=plain(name))
        if np.isfinite(bounds).any():
            ax.plot(seconds, bounds, "--", color=colour, label=f"{plain(name)} bound")
    ax.set(xscale="log", xlabel="seconds", ylabel="energy")
    side_legend(ax)
    return ax


def transitions(model: Any, names: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Draw a spatial HMM's horizontal and vertical transition matrices.

    Args:
        model: A fitted `SpatialHMM`.
        names: A name for each state. By default, their numbers.
        ax: A pair of matplotlib axes to draw on. By default, new ones.

    Returns:
        The pair of axes.

    Examples:
        >>> import numpy as np
        >>> import graphmodels as gm
        >>> states = np.array([[0, 0], [1, 1]])
        >>> model = gm.SpatialHMM(2).fit([states[..., None]], [states])
        >>> [ax.get_title() for ax in gm.plot.transitions(model, ["sky", "sea"])]
        ['H', 'V']
    """
    pair = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")[1] if ax is None else ax
    matrix(model.horizontal_, names, ax=pair[0], title="H", xlabel="state", ylabel="state to the left")
    matrix(model.vertical_, names, ax=pair[1], title="V", xlabel="state", ylabel="state above")
    return pair


def matrix(shares: Array, names: Sequence[Any] | None = None, *, ax: Any = None, **labels: str) -> Any:
    """Draw a square matrix as a heat map, with a colour bar. Up to 10 × 10, the cells show their values.

    Args:
        shares: ``(K, K)`` values from 0 to 1.
        names: K names for the rows and the columns. By default, their numbers.
        ax: The matplotlib axes to draw on. By default, new ones.
        **labels: For ``ax.set``, such as ``title`` and ``xlabel``.

    Returns:
        The axes.

    Examples:
        >>> import numpy as np
        >>> import graphmodels as gm
        >>> gm.plot.matrix(np.eye(2), ["sky", "sea"], title="Confusion").get_title()
        'Confusion'
    """
    ax = axes(ax)
    ticks = [plain(name) for name in (range(len(shares)) if names is None else names)]
    ax.figure.colorbar(ax.imshow(shares, vmin=0, vmax=1, cmap="Blues"), ax=ax, shrink=0.8)
    ax.set_xticks(
        range(len(ticks)),
        ticks,
        rotation=0 if names is None else 45,
        ha="center" if names is None else "right",
    )
    ax.set_yticks(range(len(ticks)), ticks)
    if len(shares) <= 10:
        for (row, column), share in np.ndenumerate(shares):
            ink = "white" if share > 0.6 else "black"
            ax.text(column, row, f"{share:.2f}", ha="center", va="center", fontsize=7, color=ink)
    ax.set(**labels)
    return ax


def axes(ax: Any) -> Any:
    """The axes that a plotting function should draw on.

    Args:
        ax: Matplotlib axes, or None.

    Returns:
        ``ax``, or the axes of a new figure if it is None.
    """
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def side_legend(ax: Any, handles: Any = None) -> None:
    """Put a legend to the right of the axes, if there is anything to list.

    Args:
        ax: Matplotlib axes.
        handles: The artists to list. By default, all that have a label.
    """
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if handles:
        ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9)


def plain(name: Any) -> str:
    """Escape a name, so that matplotlib neither reads it as mathematics nor hides it from legends.

    Args:
        name: Anything that ``str`` takes.

    Returns:
        Text for a label.
    """
    text = str(name).replace("$", r"\$")
    return " " + text if text.startswith("_") else text


def _layout(graph: FactorGraph) -> Array:
    if len(graph.shape) == 2:
        rows, columns = np.indices(graph.shape).reshape(2, -1)
        return np.column_stack([columns, -rows]).astype(float)
    network = nx.empty_graph(graph.n_variables)
    for group in graph.groups.values():
        for scope in group.scopes if group.arity > 1 else []:
            nx.add_cycle(network, scope.tolist())
    places = nx.spring_layout(network, seed=0)
    if 2 < len(network) <= _MOST_NAMES and nx.is_connected(network):  # spreads them more evenly
        places = nx.kamada_kawai_layout(network, pos=places)
    return np.array([places[index] for index in range(graph.n_variables)])
