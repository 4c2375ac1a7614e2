"""What one view in the browser shows of a workspace. Parts that the view already has are not made again."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmodels import ICM, LBP, TRWS, Expansion, MeanField, Swap
from pyramids.annotators.explanation import reasons_for
from pyramids.annotators.pupils import QUICK_PIXELS
from pyramids.explorer import layers
from pyramids.explorer.labeller import Labelled
from pyramids.explorer.sheet import Sheet
from pyramids.explorer.workspace import Workspace

# Few enough iterations for the picture to follow a slider.
SOLVERS: dict[str, Any] = {
    each.name: each for each in (ICM(20), LBP(20), TRWS(20), Expansion(3), Swap(3), MeanField(20))
}
_RIVALS = 3


class View:
    """The open plane, as a request asks for it.

    The request has the ``level``, whether to show ``doubt`` and ``outlines``, the pixel under the ``pointer`` or
    None, the ``focus`` from which tiles are labelled outwards, and the keys of the parts that the view ``has``.
    """

    def __init__(self, workspace: Workspace, request: dict[str, Any]) -> None:
        self._work, self._request, self._labeller = workspace, request, workspace.labeller
        self._sheet = Sheet(workspace.pages[workspace.index], workspace.labeller)
        self._tiles = self._sheet.tiles_by_distance(workspace.plane, request["focus"])
        self._place = workspace.index, workspace.plane

    @property
    def lacks_picture(self) -> bool:
        return self._request["has"].get("picture") != repr(self._place)

    def stale_tiles(self) -> list[int]:
        if not self._labeller.can_label:
            return []
        return [tile for tile in self._tiles if not self._labeller.is_current(self._sheet.page, tile)]

    def label_one_tile(self) -> None:
        self._labeller.label(self._sheet.page, self.stale_tiles()[0])

    def describe_focus(self) -> None:
        self._labeller.describe(self._sheet.page, self._tiles[0])

    def parts(self) -> dict[str, tuple[str, Any]]:
        """Each part that has changed, with its new key. Pictures are bytes, and None takes a part away."""
        work, sheet, request = self._work, self._sheet, self._request
        tiles = [self._labeller.latest(sheet.page, tile) for tile in sorted(self._tiles)]
        labels = self._place, [tile and tile.serial for tile in tiles]
        has_labels = self._labeller.can_label and any(tiles)
        focus = self._labeller.latest(sheet.page, self._tiles[0]) if has_labels else None
        is_tuned = any(tile and tile.found is not tile.own for tile in tiles)
        wanted: dict[str, tuple[Any, bool, Callable[[], Any]]] = {
            "picture": (self._place, True, lambda: layers.photograph(sheet.picture, work.plane)),
            "ink": ((self._place, sheet.page.revision), sheet.page.strokes is not None, self._ink),
            "mask": ((labels, request["level"]), has_labels and not request["doubt"], self._mask),
            "doubt": (labels, has_labels and request["doubt"], self._doubt),
            "outlines": ((labels, request["level"]), has_labels and request["outlines"], self._outlines),
            "changes": (labels, has_labels and is_tuned, self._changes),
            "graph": ((self._place, focus and focus.serial), focus is not None, lambda: self._graph(focus)),
            "images": ((), True, lambda: work.names),
            "painted": (work.drawing.revision, True, self._painted),
        }
        parts = {}
        for name, (stamp, is_shown, make) in wanted.items():
            if request["has"].get(name) != (key := repr(stamp) if is_shown else ""):
                parts[name] = key, make() if is_shown else None
        return parts

    def panel(self) -> dict[str, Any]:
        """The small facts, which go with every answer."""
        work, pupil, shape = self._work, self._labeller.pupil, self._sheet.picture.shape
        legend, store = work.legend, work.drawing.store
        may_shrink = pupil.legend is None and len(shape) == 2 and math.prod(shape) > 2 * QUICK_PIXELS
        return {
            "image": work.index,
            "plane": work.plane,
            "shape": shape,
            "classes": [[name, "#" + bytes(colour).hex()] for name, colour in zip(legend.names, legend.colours)],
            "canAdd": pupil.can_add_classes,
            "canLabel": self._labeller.can_label,
            "canUndo": bool(work.drawing.done),
            "canRedo": bool(work.drawing.undone),
            "fullSize": pupil.model.working_pixels_ is None if may_shrink else None,
            "output": store and str(store.folder),
            "why": self._why(),
        }

    def _plane(self, read: Callable[[Labelled], Any], fill: Any) -> Any:
        return self._sheet.latest_plane(self._work.plane, read, fill)

    def _ink(self) -> bytes:
        strokes = self._sheet.page.strokes
        assert strokes is not None
        strokes = strokes[self._work.plane] if self._sheet.is_volume else strokes
        return layers.classes(strokes.astype(np.int16) - 1, self._work.legend.colours)

    def _mask(self) -> bytes:
        indices = self._plane(lambda tile: self._sheet.classes_in(tile, self._request["level"]), np.int16(-1))
        return layers.classes(indices, self._work.legend.colours)

    def _doubt(self) -> bytes:
        return layers.doubt(self._plane(lambda tile: tile.found.uncertainty(), np.float32(0)))

    def _outlines(self) -> bytes:
        return layers.outlines(self._plane(lambda tile: tile.regions(self._request["level"]), np.int32(-1)))

    def _changes(self) -> bytes:
        return layers.hatching(self._plane(lambda tile: tile.found.indices() != tile.own.indices(), False))

    def _painted(self) -> list[int]:
        return [index for index, page in enumerate(self._work.pages) if page.is_painted]

    def _graph(self, tile: Any) -> dict[str, Any]:
        found, own, tuning = tile.found, tile.own, tile.tuning
        return {
            "regions": tile.region_counts,
            "labelledLevels": len(found.levels),
            "isTile": len(self._sheet.picture.tiles) > 1,
            "solvers": list(SOLVERS),
            "solver": getattr(tuning.solver, "name", ""),
            "weights": [
                [name, weight, tuning.factors.get(name, 1)]
                for name, weight in own.graph.weights.items()
                if weight and len(own.graph.groups[name])
            ],
            "energy": _finite(found.energy),
            "bound": _finite(found.lower_bound),
            "changed": None if found is own else int((found.indices() != own.indices()).sum()),
            "ownEnergy": None if found is own else _finite(found.graph.energy(own.states[: own.graph.n_variables])),
        }

    def _why(self) -> dict[str, Any] | None:
        """From the very labels that are shown, so that the two agree while newer ones are on their way."""
        if self._request["pointer"] is None or not self._labeller.can_label:
            return None
        pixel = (self._work.plane,) * self._sheet.is_volume + tuple(self._request["pointer"])
        try:
            number, place = self._sheet.locate(pixel)
        except ValueError:
            return None
        if (tile := self._labeller.latest(self._sheet.page, number)) is None:
            return None
        reasons = reasons_for(tile.found, place, tile.shown_level(self._request["level"]))
        rivals = reasons.ranking[:_RIVALS]
        rows = {**reasons.costs, "total": reasons.totals}
        return {
            "pixel": pixel,
            "verdict": reasons.verdict,
            "classes": self._labeller.in_own_terms(rivals, tile.found).tolist(),
            "rows": [[name, *map(_finite, costs[rivals])] for name, costs in rows.items()],
        }


def _finite(number: float) -> float | None:
    """JSON has no infinity."""
    return float(number) if math.isfinite(number) else None
