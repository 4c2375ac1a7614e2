"""The command line, and runs over many files."""

import copy
import csv
import json
import os
import shutil
import signal
import time

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image

import pyramids as pyr
from pyramids import batch
from pyramids.cli import main
from pyramids.io import results
from pyramids.jobs import map_items


@pytest.fixture
def dataset(scenes, tmp_path):
    for kind, arrays in zip(("images", "labels"), scenes):
        for number, array in enumerate(arrays):
            path = tmp_path / "set" / kind / ("wide" if number < 4 else "tall") / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(path)
    (tmp_path / "set/classes.txt").write_text("=sky\ngrass\ngravel\nbrick\n")
    (tmp_path / "set/train.txt").write_text("0\n1\n2\n4\n5\n6\n")
    (tmp_path / "set/test.txt").write_text("3\n7\n")
    return tmp_path / "set"


def command(*arguments, status=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def manifest(folder):
    with (folder / "manifest.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "options",
    [["--set", "max_samples=4000"], ["--model", "hmrf"], ["--model", "shmm", "--set", "block_size=4"]],
)
def test_train_annotate_evaluate(dataset, options, tmp_path):
    model, out = tmp_path / "model", tmp_path / "out"
    command("train", dataset, "--split", "train", *options, "-o", model)
    scores = json.loads(command("evaluate", model, dataset, "--split", "test", "--json").stdout)
    assert scores["pixel_accuracy"] > 0.7
    assert "mean IoU" in command("evaluate", model, dataset, "--confusion", tmp_path / "c.png").stdout
    command("annotate", model, dataset / "images", "-o", out)
    mask = pyr.read_mask(out / "tall/7.png")
    np.testing.assert_array_equal(mask, pyr.load(model).predict([dataset / "images/tall/7.png"])[0])
    assert (out / "overlays/tall/7.png").exists()
    shares = {row["keyword"]: float(row["share"]) for row in manifest(out) if row["mask"] == "tall/7.png"}
    assert shares["'=sky"] == pytest.approx(np.mean(mask == 0), abs=1e-5)


def test_a_folder_for_each_category(dataset, tmp_path):
    command("train", dataset / "images", "--set", "n_states=3", "--set", "block_size=8", "-o", tmp_path / "model")
    assert json.loads(command("evaluate", tmp_path / "model", dataset / "images", "--json").stdout)["accuracy"] > 0.7
    command("annotate", tmp_path / "model", dataset / "images", "-o", tmp_path / "out")
    assert {(row["category"], row["keyword"]) for row in manifest(tmp_path / "out")} == {
        ("wide", ""),
        ("tall", ""),
    }


def test_all_faults_are_listed_before_training(dataset, tmp_path):
    (dataset / "labels/wide/0.png").unlink()
    shutil.copy(dataset / "labels/tall/4.png", dataset / "labels/wide/1.png")
    (dataset / "images/wide/2.png").write_text("")
    errors = command("train", dataset, "-o", tmp_path / "model", status=1).stderr
    assert all(
        part in errors for part in ("3 problems", "0.png has no masks", "1.png: the image has size", "2.png cannot")
    )


def test_refine_on_the_command_line(dataset, scenes, tmp_path):
    np.save(tmp_path / "logits.npy", 5.0 * np.eye(4)[scenes[1][0][::2, ::2]].transpose(2, 0, 1))
    command(
        "refine",
        dataset / "images/wide/0.png",
        tmp_path / "logits.npy",
        "--logits",
        "--class-axis",
        0,
        "-o",
        tmp_path / "m.png",
    )
    assert np.mean(pyr.read_mask(tmp_path / "m.png") == scenes[1][0]) > 0.93


@pytest.mark.parametrize("class_axis", [0, -1])
@pytest.mark.parametrize("n_classes", [4, 5])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_refine_reads_every_class_of_a_tiff(dataset, scenes, class_axis, n_classes, tmp_path):
    scores = np.moveaxis(255 * np.eye(n_classes, dtype=np.uint8)[scenes[1][0]], -1, class_axis)
    tifffile.imwrite(tmp_path / "p.tif", scores)
    files = dataset / "images/wide/0.png", tmp_path / "p.tif"
    command("refine", *files, "--class-axis", class_axis, "-o", tmp_path / "m.png")
    np.testing.assert_array_equal(pyr.read_mask(tmp_path / "m.png"), scenes[1][0])


def test_a_mask_with_gaps_is_not_taken_for_an_edited_one(scenes, tmp_path):
    image, mask = scenes[0][0] / 255, 255 * (scenes[1][0] > 0)
    image[:5] = np.nan
    np.save(tmp_path / "a.npy", image)
    for block_size in (4, 8):
        model = pyr.SpatialHMMAnnotator(block_size=block_size).fit([image], [mask])
        assert pyr.annotate_files(model, [tmp_path / "a.npy"], tmp_path / "out") == batch.Report(1)
    assert model.evaluate([scenes[0][0]], [tmp_path / "out/a.png"]).left_out == image[:5, :, 0].size


def test_one_bad_file_spoils_nothing_and_names_do_not_collide(fitted, dataset, tmp_path):
    fitted["shmm"].save(tmp_path / "model")
    folder = dataset / "images/wide"
    (folder / "broken.jpg").write_text("not an image")
    Image.open(folder / "1.png").save(folder / "0.jpg")
    done = command("annotate", tmp_path / "model", folder, "-o", tmp_path / "out", status=1)
    assert "5 annotated, 0 already done, 1 failed" in done.stdout
    assert "broken.jpg" in done.stderr
    assert {path.name for path in (tmp_path / "out").glob("0*")} == {"0.png.png", "0.jpg.png"}


def test_nothing_of_the_users_is_overwritten(fitted, dataset, tmp_path):
    before = contents(dataset)
    for target in ("images", "labels"):
        assert len(pyr.annotate_files(fitted["shmm"], [dataset / "images"], dataset / target).failed) == 8
    assert before.items() <= contents(dataset).items()
    shutil.copy(dataset / "images/tall/4.png", dataset / "images/tall/0.png")
    pyr.annotate_files(fitted["shmm"], [dataset / "images/wide"], tmp_path / "out")
    report = pyr.annotate_files(fitted["shmm"], [dataset / "images/tall"], tmp_path / "out")
    assert ["belongs to" in fault for fault in report.failed.values()] == [True]
    assert len({row["image"] for row in manifest(tmp_path / "out")}) == 9


def test_an_interrupted_run_resumes_but_another_model_starts_over(fitted, dataset, monkeypatch):
    images, out, write = dataset / "images", dataset / "images/out", results.write_classes

    def interrupted(path, *arguments):
        if path.name == "7.png":
            raise KeyboardInterrupt
        write(path, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(results, "write_classes", interrupted)
        pyr.annotate_files(fitted["shmm"], [images], out)
    assert pyr.annotate_files(fitted["shmm"], [images], out) == batch.Report(5, 3)
    shutil.copy(images / "wide/1.png", images / "wide/0.png")
    assert pyr.annotate_files(fitted["shmm"], [images], out) == batch.Report(1, 7)
    assert pyr.annotate_files(fitted["hmrf"], [images], out) == batch.Report(8, 0)
    assert not list(out.rglob(".*"))


@pytest.mark.slow
def test_workers_give_what_a_serial_run_gives(fitted, scenes, unseen):
    model = copy.copy(fitted["crf"]).set_params(n_jobs=2).fit(*scenes)
    np.testing.assert_array_equal(model.predict(unseen[0]), fitted["crf"].predict(unseen[0]))


def die_once(marker, item):
    if item == 5 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.01)
    return item * item


def kill_one_worker_at_the_third_mask(marker):
    write = results.write_classes

    def dying(path, *arguments):
        die_once(marker, 5 if path.name == "6.png" else 0)
        write(path, *arguments)

    results.write_classes = dying


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_even_if_a_worker_is_killed(fitted, scenes, dataset, tmp_path):
    from distributed import Client, LocalCluster

    fitted["crf"].save(tmp_path / "model")
    command("annotate", tmp_path / "model", dataset / "images", "-o", tmp_path / "serial")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers,
        Client(workers) as client,
    ):
        client.run(kill_one_worker_at_the_third_mask, tmp_path / "killed")
        command(
            "annotate",
            tmp_path / "model",
            dataset / "images",
            "-o",
            tmp_path / "spread",
            "--scheduler",
            workers.scheduler_address,
        )
        with pyr.cluster(client):
            refitted = copy.copy(fitted["hmrf"]).fit(*scenes)
            assert list(map_items(die_once, tmp_path / "killed", range(300))) == [n * n for n in range(300)]
    assert (tmp_path / "killed").exists()
    assert contents(tmp_path / "spread") == contents(tmp_path / "serial")
    np.testing.assert_array_equal(refitted.classifier_.features_, fitted["hmrf"].classifier_.features_)


def test_the_demo(tmp_path):
    done = command("demo", "-o", tmp_path / "demo.png")
    assert "composed" in done.stdout
    assert done.stdout.count("pixel accuracy") == 3
    assert Image.open(tmp_path / "demo.png").width > 500
