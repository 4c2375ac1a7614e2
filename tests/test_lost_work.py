"""Runs and commands never destroy what was there."""

import csv
import json
import operator
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin
from sklearn.ensemble import RandomForestClassifier

import pyramids as pyr
from pyramids import batch
from pyramids.batch import Report
from pyramids.cli import main
from pyramids.io import collection, destinations
from pyramids.io.images.writer import read_note
from pyramids.io.manifest import lock
from pyramids.io.masks.legend import numbered
from pyramids.io.outputs import write_classes
from pyramids.jobs import map_items


@pytest.fixture
def photo(scenes, tmp_path):
    def photo(name, number=0):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(scenes[0][number]).save(tmp_path / name)
        return tmp_path / name

    return photo


@pytest.fixture
def run(fitted, tmp_path):
    return lambda *sources, kind="shmm", out="out": pyr.annotate_files(fitted[kind], sources, tmp_path / out)


def listed(folder):
    with (folder / "manifest.csv").open(encoding="utf-8-sig") as file:
        return {(Path(row["image"]).parent.name, row["mask"]) for row in csv.DictReader(file) if row["keyword"]}


def rewrite(mask, note, paint=False):
    picture, text = Image.open(mask).copy(), PngImagePlugin.PngInfo()
    if paint:
        picture.putpixel((0, 0), (picture.getpixel((0, 0)) + 1) % 4)
    if note:
        text.add_text("pyramids", json.dumps(note))
    picture.save(mask, pnginfo=text)
    return mask.read_bytes()


@pytest.mark.parametrize("fate", [lambda folder: None, shutil.rmtree, lambda f: f.rename(f.with_name("archive"))])
def test_another_photo_of_the_same_name(fate, photo, run, tmp_path):
    run(first := photo("monday/a.png"))
    before = (tmp_path / "out/a.png").read_bytes()
    fate(first.parent)
    (fault,) = run(photo("tuesday/a.png", 1)).failed.values()
    assert "belongs to another image" in fault
    assert (tmp_path / "out/a.png").read_bytes() == before
    assert listed(tmp_path / "out") == {("monday", "a.png")}


def test_another_photo_in_the_same_place_keeps_the_first_mask(photo, run, tmp_path):
    run(photo("card/a.png"))
    before = (tmp_path / "out/a.png").read_bytes()
    assert run(photo("card/a.png", 1)) == Report(1)
    assert [path.read_bytes() for path in (tmp_path / "out/earlier").iterdir()] == [before]


def test_a_moved_photo_resumes_and_is_listed_once(photo, run, tmp_path):
    run(photo("old/a.png"))
    assert run((tmp_path / "old").rename(tmp_path / "new")) == Report(0, 1)
    assert listed(tmp_path / "out") == {("new", "a.png")}


@pytest.mark.parametrize("note_left", ["whole", "as first released", "none"])
def test_an_edited_mask_is_kept(note_left, photo, run, tmp_path):
    source, mask = photo("in/a.png"), tmp_path / "out/a.png"
    run(source)
    note = {key: part for key, part in read_note(mask).items() if key != "pixels" or note_left == "whole"}
    edited = rewrite(mask, None if note_left == "none" else note, paint=True)
    (tmp_path / "out/overlays/a.png").unlink()
    run(source)
    assert len(run(source, kind="hmrf").failed) == len(run(photo("in/a.png", 1)).failed) == 1
    assert mask.read_bytes() == edited
    assert listed(tmp_path / "out") == {("in", "a.png")}


def test_masks_of_the_first_release_resume_or_are_copied(photo, run, tmp_path):
    source, mask = photo("in/a.png"), tmp_path / "out/a.png"
    run(source)
    before = rewrite(mask, {key: part for key, part in read_note(mask).items() if key != "pixels"})
    assert run(source) == Report(0, 1)
    assert run(source, kind="hmrf") == Report(1)
    assert [path.read_bytes() for path in (tmp_path / "out/earlier").iterdir()] == [before]


@pytest.mark.parametrize("values", [[5, 300, 7, 9], [5, 70000, 7, 9], [[9, 0, 0], [0, 9, 0], [0, 0, 9], [9, 9, 9]]])
def test_no_kind_of_mask_is_taken_for_edited(values, scenes, photo, tmp_path):
    for block_size in (4, 8):
        model = pyr.SpatialHMMAnnotator(block_size=block_size).fit(scenes[0][:1], [np.array(values)[scenes[1][0]]])
        assert pyr.annotate_files(model, [photo("in/a.png")], tmp_path / "out") == Report(1)


def test_earlier_outputs_are_never_photos(photo, run, tmp_path):
    photo("in/a.jpg"), photo("in/b.jpg", 1)
    run(tmp_path / "in", out="in/first")
    rewrite(tmp_path / "in/first/a.png", None, paint=True)
    shutil.copy(tmp_path / "in/first/b.png", tmp_path / "in/copied.png")
    assert run(tmp_path / "in") == Report(2)
    assert run(*(tmp_path / "in").rglob("*.??g")) == Report(0, 2)


def test_a_killed_runs_rows_are_made_up_for(photo, run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(batch, "update_manifest", lambda *arguments: None)
        run(photo("x/a.png"))
    run(photo("y/b.png", 1))
    assert listed(tmp_path / "out") == {("x", "a.png"), ("y", "b.png")}


def test_runs_at_the_same_time(photo, run, tmp_path, monkeypatch):
    together, plan = threading.Barrier(3), batch.list_images
    monkeypatch.setattr(batch, "list_images", lambda sources: (together.wait(30), plan(sources))[1])
    sources = [photo("x/a.png"), photo("y/a.png", 1), photo("z/b.png", 2)]
    with ThreadPoolExecutor(3) as pool:
        x, y, z = pool.map(run, sources)
    assert (x.annotated + y.annotated, z.annotated) == (1, 1)
    assert listed(tmp_path / "out") == {("x" if x.annotated else "y", "a.png"), ("z", "b.png")}


def test_a_lock_excludes_others_though_its_file_is_removed(tmp_path):
    def increment(_):
        with lock(tmp_path, "name"):
            counter.write_text(str(int(counter.read_text()) + 1))

    (counter := tmp_path / "counter").write_text("0")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(increment, range(300)))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["300"]


def test_resuming_with_a_forest(scenes, photo, tmp_path):
    model = pyr.HMRFAnnotator(classifier=RandomForestClassifier(2), n_regions=(40, 8)).fit(scenes[0][:1], scenes[1][:1])
    model.save(tmp_path / "model")
    reports = [pyr.annotate_files(m, [photo("a.png")], tmp_path / "out") for m in (model, pyr.load(tmp_path / "model"))]
    assert reports == [Report(1), Report(0, 1)]


def test_no_common_drive(photo, run, monkeypatch):
    images = [PureWindowsPath(name) for name in ("C:/p/a.jpg", "D:/p/a.jpg", "//nas/scans/a.jpg")]
    assert collection._output_names(images, [image.parent for image in images]) == ["C/p/a", "D/p/a", "nasscans/a"]

    def other_drive(*paths):
        raise ValueError("path is on mount 'C:', start on mount 'D:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", other_drive)
        reports = [run(photo("in/a.png", number)) for number in (0, 0, 1)]
    assert reports == [Report(1), Report(0, 1), Report(1)]


def test_train_replaces_only_a_model_and_says_so_first(fitted, tmp_path):
    def train(output):
        return CliRunner().invoke(main, ["train", str(tmp_path / "empty"), "-o", str(tmp_path / output)]).stderr

    (tmp_path / "empty").mkdir()
    (tmp_path / "notes").write_text("mine")
    fitted["shmm"].save(tmp_path / "model")
    shutil.copy(Path(__file__).parent / "saved/graph.v1", tmp_path / "graph")
    assert all("not an earlier model" in train(name) for name in ("notes", "graph"))
    assert "Not a directory" in train("notes/model")
    assert all("holds no images" in train(name) for name in ("model", "new/model"))
    (tmp_path / "model").chmod(0o444)
    assert "read-only" in train("model")


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "eps", "jpg", "tif", "webp"])
def test_a_figure_replaces_only_its_own_kind(suffix, tmp_path):
    path, figure = tmp_path / f"figure.{suffix}", Figure((1, 1))
    destinations.write_figure(path, figure, "confusion", 20)
    destinations.check_figure_output(path, "confusion")
    with pytest.raises(FileExistsError):
        destinations.check_figure_output(path, "demo")
    figure.savefig(path)
    with pytest.raises(FileExistsError):
        destinations.check_figure_output(path, "confusion")


def test_a_refined_mask_replaces_only_another(photo, run, tmp_path):
    run(photo("a.png"))
    write_classes(tmp_path / "refined.png", np.eye(4, dtype=int), numbered(2), {"command": "refine"})
    destinations.check_command_output(tmp_path / "refined.png", "refine")
    for other in ("a.png", "out/a.png"):
        with pytest.raises(FileExistsError):
            destinations.check_command_output(tmp_path / other, "refine")


def assert_workers_follow(tmp_path, monkeypatch, **options):
    for place in ("first", "second"):
        (tmp_path / place).mkdir()
        monkeypatch.chdir(tmp_path / place)
        Path("here").write_text(place)
        assert list(map_items(operator.call, os.path.getsize, ["here"] * 4, **options)) == [len(place)] * 4


def test_joblib_workers_follow_the_working_directory(tmp_path, monkeypatch):
    assert_workers_follow(tmp_path, monkeypatch, n_jobs=2)


def test_a_cluster_without_workers_gives_up_and_a_late_worker_follows_the_directory(tmp_path, monkeypatch, caplog):
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as workers:
        with (
            pyr.cluster(workers.scheduler_address, wait=0.2),
            pytest.raises(TimeoutError, match=r"no workers for 0\.2"),
        ):
            list(map_items(operator.call, abs, [1]))
        assert "Waiting up to 0.2 s" in caplog.text
        workers.scale(1)
        with pyr.cluster(workers.scheduler_address, wait=120):
            assert_workers_follow(tmp_path, monkeypatch)
