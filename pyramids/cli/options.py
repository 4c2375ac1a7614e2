"""What several commands share."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import pyramids as pyr

DATASET_PATH = click.Path(exists=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
split_option = click.option(
    "--split", help="A list such as train.txt, by name or path; or a sub-folder. By default, all."
)
keywords_option = click.option("--keywords", is_flag=True, help="The sub-folders' names are keywords of their images.")
spacing_option = click.option(
    "--spacing", type=float, nargs=3, help="A voxel's size along each axis. Declares volumes whose files do not."
)


def workers_options(command: Callable[..., None]) -> Callable[..., None]:
    jobs = click.option("-j", "--jobs", "--n-jobs", type=int, help="Worker processes; -1 is one for each core.")
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    wait = click.option(
        "--wait",
        type=click.FloatRange(min=0),
        default=30,
        show_default=True,
        expose_value=False,
        callback=lambda context, _, seconds: context.meta.update(wait=seconds),
        help="The seconds to wait while the cluster has no workers.",
    )
    return jobs(scheduler(wait(command)))


def polygon_options(command: Callable[..., None]) -> Callable[..., None]:
    uncovered = click.option(
        "--uncovered",
        type=click.Choice(["background", "unlabelled"]),
        help="What no polygon covers. By default it is unlabelled in GeoJSON, and otherwise background.",
    )
    return uncovered(click.option("--class-property", metavar="NAME", help="Holds a GeoJSON feature's class.")(command))


def object_options(command: Callable[..., None]) -> Callable[..., None]:
    split = click.option("--split-touching", "split", is_flag=True, help="Split objects where they narrow.")
    least = click.option("--min-size", type=click.IntRange(1), default=1, help="Leave out objects of fewer pixels.")
    return split(least(command))


def load_model(path: Path, jobs: int | None) -> Any:
    return pyr.load(path).set_params(n_jobs=jobs, verbose=True)


def on_cluster(address: str | None) -> Any:
    wait = click.get_current_context().meta["wait"]
    return pyr.cluster(address, wait=wait) if address else contextlib.nullcontext()
