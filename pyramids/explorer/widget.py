"""`Explorer`: a workspace in a notebook. Needs the ``notebook`` extra.

The browser sends each action as it happens, and the kernel queues them, so none is lost. It asks for an update only
when the last has been answered, so many quick strokes cost one labelling. Long work is done in steps, one for each
update, and so needs no thread.
"""

import functools
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

from graphmodels.extras import imported
from pyramids.annotators.pupils import rehearse
from pyramids.explorer.view import SOLVERS, View
from pyramids.explorer.workspace import Workspace
from pyramids.io.results import Report

_STEP_SECONDS = 0.3


class Explorer(Workspace):
    """Paint strokes with the mouse, and watch the mask follow. Show it as a cell's value. See docs/explorer.md.

    It is a `Workspace`, so all that the mouse does can also be done, and read, from code.

    Args:
        model: A fitted annotator of any kind, which is never changed; or an unfitted `Annotator`, for its settings.
            By default it starts from nothing.
        image: One image, as an array or a path.
        images: A folder, or a list of arrays or paths.
        output: The folder that keeps the work. Each stroke is written there at once, and earlier work is resumed.
        class_names: To start from nothing with: a list, numbered from 1, or ``{id: name}``.
        spacing: The size of a voxel, which declares arrays to be volumes. A file that is a stack needs none.

    Examples:
        >>> import pyramids as pyr
        >>> images, masks = pyr.composed_scenes(3, (48, 64))
        >>> model = pyr.SpatialHMMAnnotator(block_size=8).fit(images, masks)
        >>> explorer = pyr.Explorer(model, images[0])
        >>> explorer.correct((0, 0), model.legend_.names[3])
        >>> int(explorer.mask()[0, 0])
        3
    """

    @functools.cached_property
    def widget(self) -> Any:
        """The widget itself, to place among others."""
        anywidget = imported("anywidget", "notebook", "Explorer needs")

        class PyramidsExplorer(anywidget.AnyWidget):  # type: ignore[name-defined]
            _esm = Path(__file__).with_name("explorer.js").read_text(encoding="utf-8")
            _css = Path(__file__).with_name("explorer.css").read_text(encoding="utf-8")

        widget = PyramidsExplorer()
        server = Server(self, widget.send)
        widget.on_msg(lambda _, message, __: server.handle(message))
        return widget

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = self.widget._repr_mimebundle_(**options)
        return data | {"text/plain": "<Explorer: run this cell to use it>"}, metadata


class Server:
    """Answers the browser's messages through ``send(content, buffers)``."""

    def __init__(self, workspace: Workspace, send: Any) -> None:
        self._work, self._send = workspace, send
        self._job: Generator[str, None, str] | None = None  # yields its progress, and returns its outcome
        self._message, self._is_error, self._is_warm = "", False, False
        workspace.watchers.append(lambda: send({"kind": "changed"}, []))

    def handle(self, message: dict[str, Any]) -> None:
        with self._work.lock:
            if message["do"] == "update":
                self._answer(message)
            else:
                self._attempt(lambda: self._act(message))

    def _attempt(self, work: Any) -> Any:
        try:
            return work()
        except Exception as error:  # the browser must hear of it: a traceback would go to a log that nobody reads
            is_plain = isinstance(error, ValueError | OSError)
            self._message, self._is_error = str(error) if is_plain else repr(error), True
            return None

    def _act(self, action: dict[str, Any]) -> None:
        work, kind = self._work, action["do"]
        self._message, self._is_error = "", False
        label = None if action.get("class") is None else work.legend.classes[action["class"]]
        if kind == "draw":
            work.draw(action["points"], label, action["width"], image=action["image"])
        elif kind == "fill":
            work.correct(tuple(action["pixel"]), label, action["level"], image=action["image"])
        elif kind == "open":
            work.open(action["image"], action["plane"])
        elif kind == "rename":
            work.rename_class(label, action["name"])
        elif kind == "tune":
            work.tune(SOLVERS.get(action["solver"]), action["weights"])
        elif kind == "size":
            work.use_full_size(action["full"])
        elif kind == "save":
            self._start(self._saving(action["output"].strip() or None, action["rest"]))
        elif kind == "rank":
            self._start(self._ranking())
        elif kind == "stop":
            self._start(None)
        else:
            {"add": work.add_class, "undo": work.undo, "redo": work.redo, "clear": work.clear}[kind]()

    def _start(self, job: Generator[str, None, str] | None) -> None:
        """Its first step is taken at once, so that nothing can come between Save and the work being safe."""
        if self._job is not None:
            self._job.close()
        self._job = None
        if job is not None:
            self._advance(job)

    def _answer(self, request: dict[str, Any]) -> None:
        has_more = bool(self._attempt(lambda: self._step(View(self._work, request))))
        parts, panel = self._attempt(lambda: self._shown(View(self._work, request))) or ({}, None)
        pictures = {name: part for name, (_, part) in parts.items() if isinstance(part, bytes)}
        answer = {
            "kind": "answer",
            "view": request["view"],
            "panel": panel,
            "keys": {name: key for name, (key, _) in parts.items()},
            "facts": {name: part for name, (_, part) in parts.items() if name not in pictures},
            "pictures": list(pictures),
            "message": self._message,
            "isError": self._is_error,
            "hasJob": self._job is not None,
            "hasMore": has_more and panel is not None,
        }
        self._send(answer, list(pictures.values()))

    def _shown(self, view: View) -> tuple[dict[str, Any], dict[str, Any]]:
        return view.parts(), view.panel()

    def _step(self, view: View) -> bool:
        """Do the most urgent piece of work, and say whether there may be more."""
        if view.lacks_picture:
            return True
        if view.stale_tiles():
            view.label_one_tile()
        elif self._job is not None:
            self._advance(self._job)
            return True
        elif not self._work.labeller.can_label:  # get ready while the user draws the first strokes
            view.describe_focus()
            if not self._is_warm:
                self._is_warm = True
                rehearse()
        return bool(view.stale_tiles() or self._job)

    def _advance(self, job: Generator[str, None, str]) -> None:
        self._job, deadline = None, time.perf_counter() + _STEP_SECONDS
        try:
            while time.perf_counter() < deadline:
                self._message = next(job)
        except StopIteration as end:
            self._message = end.value
        else:
            self._job = job

    def _saving(self, output: str | None, rest: bool) -> Generator[str, None, str]:
        for report in self._work.saving(output, rest=rest):
            yield f"Saved {report.annotated + report.resumed} of {len(self._work.pages)} masks…"
        return self._outcome(report)

    def _ranking(self) -> Generator[str, None, str]:
        work, needs = self._work, []
        before = work.drawing.revision, work.index, work.plane
        for need in work.needs():
            needs.append(need)
            yield f"Looked at {len(needs)} of {len(work.pages)}…"
        _, index, plane = max(needs)
        if before == (work.drawing.revision, work.index, work.plane):  # never move the image from under a brush
            work.open(index, plane)
        return f"The model is least sure of {work.names[index]}" + (f", plane {plane}." if plane else ".")

    def _outcome(self, report: Report) -> str:
        store, count = self._work.drawing.store, report.annotated + report.resumed
        assert store is not None
        has_model = self._work.can_label and self._work.labeller.pupil.learns and str(store.model) not in report.failed
        saved = "the strokes, the model" if has_model else "the strokes"
        summary = f"Saved {saved} and {count} {'mask' if count == 1 else 'masks'} in {store.folder}."
        if not report.failed:
            return summary
        self._is_error = True
        faults = [fault if name in fault else f"{name}: {fault}" for name, fault in report.failed.items()]
        return f"{summary} {len(faults)} failed. {' '.join(faults[:3])}"
