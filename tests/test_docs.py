"""The manual's code blocks and the notebooks all run."""

import re
import runpy
import shlex
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image
from samples import put_map

import graphmodels.cli
import pyramids as pyr
import pyramids.cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"pyramids": pyramids.cli.main, "graphmodels": graphmodels.cli.main}


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """A folder with the files that the manual takes the reader to have."""
    monkeypatch.chdir(tmp_path)
    images, masks = pyr.composed_scenes(5, (40, 48))
    for folder, arrays in (("dataset/images", images), ("dataset/labels", masks), ("photos", images[:2])):
        Path(folder).mkdir(parents=True)
        for number, array in enumerate(arrays):
            Image.fromarray(array).save(f"{folder}/{number}.png")
    Path("dataset/train.txt").write_text("0\n1\n2\n3")
    Path("dataset/test.txt").write_text("4")
    _put_jobs(images[0], masks[0])
    np.save("logits.npy", np.eye(4)[masks[0]].transpose(2, 0, 1))


def _put_jobs(image, mask):
    """A slide and a map, with a few polygons on each."""
    Path("slides").mkdir()
    tifffile.imwrite("slides/a.ome.tif", image, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    drawn = np.where(np.indices(mask.shape)[1] % 8 == 0, mask + 1, 0)
    pyr.write_polygons("slides/a.geojson", drawn, names=["background", *"abcd"])
    scene = put_map(Path("scene/scene.tif"), image)
    pyr.write_polygons("scene/fields.geojson", drawn, like=scene, names=["background", *"abcd"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_and_links_lead_somewhere(page, workplace):
    text, names = page.read_text(encoding="utf-8"), {}
    if "import torch" in text:
        pytest.importorskip("torch")
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines() if language == "sh"):
            if program in PROGRAMS and arguments != ["demo"]:  # the demo has a test of its own
                done = CliRunner().invoke(PROGRAMS[program], arguments, catch_exceptions=False)
                assert done.exit_code == 0, done.output
    assert all((page.parent / target).exists() for target in re.findall(r"\]\((?!http)([^)#]+)", text))


def test_the_api_reference_is_up_to_date():
    built = runpy.run_path(str(ROOT / "docs/build_api.py"))["reference"]()
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == built, "run `make docs`"


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_and_are_stored_with_their_figures(path, tmp_path, monkeypatch):
    def figures(notebook):
        return sum(
            any(kind.startswith("image/") for kind in o.get("data", ()))
            for c in notebook.cells
            for o in c.get("outputs", ())
        )

    if "import torch" in path.read_text(encoding="utf-8"):
        pytest.importorskip("torch")
    monkeypatch.delenv("MPLBACKEND")
    stored = figures(nbformat.read(path, 4))
    assert figures(nbclient.execute(nbformat.read(path, 4), cwd=tmp_path)) == stored > 0
    assert path.stat().st_size < 500_000
