"""A real JupyterLab on this machine, and a hand that paints in it through Chromium."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

PATIENCE_MS = 240_000  # the first stroke ever waits for kernels to compile
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension/themes": {"adaptive-theme": True},
}


@contextlib.contextmanager
def jupyter_lab(folder):
    """Serve a folder, with settings of its own that follow the browser's theme."""
    home = folder / ".jupyter"
    for name, values in _SETTINGS.items():
        (path := home / "lab/user-settings" / f"{name}.jupyterlab-settings").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"], str(home))
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=folder, env=os.environ | places, stdout=log, stderr=log)
    try:
        while not list(home.glob("jpserver-*-open.html")):  # written after the address
            assert server.poll() is None, (home / "log").read_text()
            time.sleep(0.1)
        address = json.loads(next(home.glob("jpserver-*.json")).read_text())
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        assert chromium, "Install Chromium, and put it on the PATH."
        with sync_playwright() as playwright:
            yield Lab(folder, address, playwright.chromium.launch(executable_path=chromium, args=_QUIET))
    finally:
        server.terminate()
        server.wait()


class Lab:
    def __init__(self, folder, address, browser):
        self.folder, self._address, self._browser, self._numbers = folder, address, browser, itertools.count()

    @contextlib.contextmanager
    def notebook(self, code, theme="light", size=(1400, 1000)):
        """Run a cell that shows an explorer."""
        name, notebook = f"paint{next(self._numbers)}", nbformat.v4.new_notebook()
        notebook.cells = [nbformat.v4.new_code_cell(f"import pyramids as pyr\n{code}")]
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        page = self._browser.new_page(color_scheme=theme, viewport={"width": size[0], "height": size[1]})
        page.set_default_timeout(PATIENCE_MS)
        hand = Hand(page)
        page.goto(f"{self._address['url']}lab/workspaces/{name}/tree/{name}.ipynb?token={self._address['token']}")
        try:
            hand.run_cell()
            yield hand
        finally:
            page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
            page.close()


class Hand:
    """Points are ``(row, column)`` of the image."""

    def __init__(self, page):
        self.page, self.root, self.errors = page, page.locator(".pyr"), []
        self.canvas = self.root.locator("canvas")
        page.on("pageerror", lambda error: self.errors.append(error) if "blob:" in (error.stack or "") else None)

    def run_cell(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
        self.page.wait_for_selector(".pyr, .jp-RenderedText[data-mime-type$=stderr]")
        assert self.root.count(), self.page.locator(".jp-OutputArea").first.inner_text()
        self.settle()
        self.root.evaluate("root => root.scrollIntoView({block: 'center'})")

    def restart_kernel(self):
        self.page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs').then(() => null)")
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.run_cell()

    def settle(self):
        """Wait until Python has nothing left to do, and its last answer is drawn."""
        self.page.wait_for_selector(".pyr[data-busy=false]")
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def on_canvas(self, point, shape):
        """While the whole image is in view."""
        box = self.canvas.bounding_box()
        zoom = min(box["width"] / shape[1], box["height"] / shape[0])
        return [box[side] / 2 + zoom * (point[k] + 0.5 - shape[k] / 2) for side, k in (("width", 1), ("height", 0))]

    def move(self, point, shape, steps=1):
        box, (x, y) = self.canvas.bounding_box(), self.on_canvas(point, shape)
        self.page.mouse.move(box["x"] + x, box["y"] + y, steps=steps)

    def stroke(self, points, shape, lift=True):
        self.move(points[0], shape)
        self.page.mouse.down()
        for point in points[1:]:
            self.move(point, shape, steps=4)
        if lift:
            self.page.mouse.up()

    def press(self, *keys):
        self.root.focus()
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, text):
        self.root.get_by_role("button", name=text, exact=True).click()
        self.settle()

    def colour_at(self, point, shape):
        """As it is on the screen."""
        return self.canvas.evaluate(
            """async (canvas, at) => {
                await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
                return [...canvas.getContext("2d").getImageData(...at, 1, 1).data].slice(0, 3);
            }""",
            [int(each) for each in self.on_canvas(point, shape)],
        )

    def text(self, selector):
        return self.root.locator(selector).inner_text()

    def screenshot(self, path):
        self.page.screenshot(path=Path(path))
