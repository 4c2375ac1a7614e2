"""The ``pyramids`` command. Heavy imports wait until a command runs, so that ``--help`` is instant."""

import contextlib
import functools
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import pyramids as pyr
from graphmodels.cli import EXISTING_FILE, Commands, refuse_to_overwrite

_MODELS = {
    "crf": "Annotator",
    "hmrf": "HMRFAnnotator",
    "shmm": "SpatialHMMAnnotator",
    "scene": "SceneAnnotator",
}
_DATASET = click.Path(exists=True, path_type=Path)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_split = click.option("--split", help="A list such as train.txt, by name or path; or a sub-folder. By default, all.")
_keywords = click.option("--keywords", is_flag=True, help="The sub-folders' names are keywords of their images.")
_spacing = click.option("--spacing", type=float, nargs=3, help="A voxel's size along each axis. Declares volumes.")


def _workers(command: Callable[..., None]) -> Callable[..., None]:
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


def _bands(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    numbers = text.replace(",", " ").split()
    if len(numbers) not in (1, 3) or not all(map(str.isdecimal, numbers)):
        raise click.BadParameter("give one channel or three, counted from 0, as in 2,1,0.")
    return tuple(map(int, numbers))


@click.group(cls=Commands)
@click.version_option(package_name="graphmodels-pyramids")
def main() -> None:
    """Label images with graphical models."""
    logging.basicConfig(format="%(message)s")
    log = logging.getLogger("pyramids")
    click.get_current_context().call_on_close(functools.partial(log.setLevel, log.level))
    log.setLevel(logging.INFO)


@main.command()
@click.option("-o", "--output", type=_NEW_FILE, default="demo.png", show_default=True, help="The figure.")
def demo(output: Path) -> None:
    """Label a photograph from strokes, and test three models on composed scenes. Needs no download."""
    from pyramids.demo import run_demo
    from pyramids.io.destinations import check_figure_output

    check_figure_output(output, "demo")
    logging.getLogger("pyramids").setLevel(logging.ERROR)
    run_demo(output, click.echo)


@main.command()
@click.argument("dataset", type=_DATASET)
@_split
@_keywords
@click.option("--strokes", is_flag=True, help="Learn from strokes, which only some of the images need have.")
@click.option(
    "--model",
    "kind",
    type=click.Choice(list(_MODELS)),
    help="By default crf, or scene for a folder per category.",
)
@click.option("-o", "--output", type=_NEW_FILE, required=True, help="The model file.")
@click.option("--solver", help="Such as icm, trws or expansion.")
@click.option("--deep", is_flag=True, help="Add DINOv2 features to crf. Needs the deep extra.")
@click.option("--bands", metavar="R,G,B", callback=_bands, help="The one or three channels that --deep sees, from 0.")
@click.option(
    "--ignore",
    multiple=True,
    metavar="ID|R,G,B|none",
    help="A mask value that means unlabelled. May be repeated.",
)
@_spacing
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=JSON",
    help="Any parameter of the estimator, as in block_size=16.",
)
@_workers
def train(
    dataset: Path,
    split: str | None,
    keywords: bool,
    strokes: bool,
    kind: str | None,
    output: Path,
    solver: str | None,
    deep: bool,
    bands: tuple[int, ...] | None,
    ignore: tuple[str, ...],
    spacing: tuple[float, ...] | None,
    settings: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Train on DATASET: images with masks, strokes or keywords, or a folder of images for each category.

    DATASET is a folder, or a CSV file of keywords.
    """
    from pyramids.io.destinations import check_model_output

    check_model_output(output)
    if bands and not deep:
        raise click.UsageError("--bands goes with --deep.")
    if strokes and (keywords or dataset.is_file()):
        raise click.UsageError("Train on strokes or on keywords, not on both.")
    if (strokes or keywords) and kind not in (None, "crf"):
        raise click.UsageError("Only the crf model learns from strokes or keywords.")
    data = pyr.read_dataset(dataset.absolute(), split, strict=False, keywords=keywords, strokes=strokes)
    kind = kind or ("crf" if data.masks or data.keywords or not data.categories else "scene")
    from_keywords = kind == "crf" and data.keywords is not None and not (data.masks and all(data.masks))
    if kind == "shmm" and not data.masks and data.categories:
        kind = "scene"
    features = pyr.Dinov2(bands=bands) if deep else None
    given: Any = {"solver": solver, "spacing": spacing, "features": features, "n_jobs": jobs}
    if ignore:
        given["ignore"] = [_value(f"[{each}]" if "," in each else each) for each in ignore if each.lower() != "none"]
    given |= {name: _value(text) for name, _, text in (setting.partition("=") for setting in settings)}
    model = getattr(pyr, _MODELS[kind])(class_names=data.class_names, verbose=True)
    model.set_params(**{name: value for name, value in given.items() if value is not None})
    _check_parameters(model)
    with _cluster(scheduler):
        _check(model, data, from_keywords)
        if strokes:
            model.fit_scribbles(data.images, data.masks)
        elif from_keywords:
            model.fit_keywords(data.images, data.keywords, data.masks)
        else:
            model.fit(data.images, *([data.categories, data.masks] if kind == "scene" else [data.masks]))
    model.set_params(n_jobs=None, verbose=False).save(output)
    click.echo(f"Trained {type(model).__name__} on {len(data)} images. Wrote {output}")


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("images", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for results.",
)
@click.option("--overlays/--no-overlays", default=True, show_default=True)
@_workers
def annotate(
    model: Path,
    images: tuple[Path, ...],
    output: Path,
    overlays: bool,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Label IMAGES, which are files or folders. Run it again to resume."""
    with _cluster(scheduler):
        report = pyr.annotate_files(_load(model, jobs), images, output, overlays=overlays)
    for image, fault in report.failed.items():
        click.echo(fault if image in fault else f"{image}: {fault}", err=True)
    click.echo(
        f"{report.annotated} annotated, {report.resumed} already done, {len(report.failed)} failed. See {output}"
    )
    if report.failed:
        raise SystemExit(1)


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("images", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@_workers
def rank(model: Path, images: tuple[Path, ...], jobs: int | None, scheduler: str | None) -> None:
    """List IMAGES, which are files or folders, by MODEL's uncertainty. Label the first ones next."""
    from pyramids.io.datasets.reader import report
    from pyramids.io.folders import find_files
    from pyramids.io.manifest import without_outputs

    annotator = _load(model, jobs)
    if isinstance(annotator, pyr.SceneAnnotator):
        raise click.UsageError("A scene model has no uncertainty to rank by.")
    files = [file for path in images for file in (find_files(path) if path.is_dir() else [path])]
    files = without_outputs(list(dict.fromkeys(files)))
    if not files:
        raise ValueError(f"There are no images in {', '.join(map(str, images))}.")
    with _cluster(scheduler):
        report(annotator.find_problems(files))
        uncertainties = annotator.uncertainty(files)
    for uncertainty, file in sorted(zip(uncertainties, files), key=lambda pair: -pair[0]):
        click.echo(f"{uncertainty:.4f}\t{click.format_filename(file)}")


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("dataset", type=_DATASET)
@_split
@_keywords
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with shares from 0 to 1.")
@click.option("--confusion", type=_NEW_FILE, help="Draw the confusion matrix in this file.")
@_workers
def evaluate(
    model: Path,
    dataset: Path,
    split: str | None,
    keywords: bool,
    as_json: bool,
    confusion: Path | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Score MODEL on DATASET, which has masks, keywords or categories."""
    from pyramids.io.destinations import check_figure_output, write_figure

    check_figure_output(confusion, "confusion")
    annotator = _load(model, jobs)
    is_scene, knows_words = isinstance(annotator, pyr.SceneAnnotator), annotator.ids_from_ != "masks"
    data = pyr.read_dataset(dataset.absolute(), split, strict=False, keywords=keywords and not is_scene)
    if knows_words and data.categories and not (data.masks or data.keywords):
        data = pyr.read_dataset(dataset.absolute(), split, strict=False, keywords=True)
    if confusion and not (is_scene or data.masks) and data.keywords:
        raise click.UsageError("A confusion matrix needs masks.")
    with _cluster(scheduler):
        _check(annotator, data, data.keywords is not None)
        if is_scene:
            scores = annotator.evaluate(data.images, data.categories)
        else:
            names = data.class_names if knows_words else None
            scores = annotator.evaluate(data.images, data.masks, keywords=data.keywords, class_names=names)
    summary = scores.as_dict()
    if is_scene:
        summary = {"accuracy": scores.pixel_accuracy} | {
            k: summary[k] for k in ("class_accuracy", "classes", "confusion", "unseen_classes")
        }
    if confusion:
        write_figure(confusion, pyr.plot.confusion(scores).figure, "confusion", dpi=120)
    if as_json:
        click.echo(json.dumps(summary))
        return
    click.echo(f"{scores.pixel_accuracy:.1%} of images recognised" if is_scene else repr(scores))
    if scores.confusion.any():
        _print_classes(scores)
    if scores.keywords:
        _print_keywords(scores)


def _print_keywords(scores: Any) -> None:
    width = max(map(len, [*scores.keywords, "keyword"]))
    click.echo(f"\n{'keyword':<{width}}  precision  recall  images")
    for word, counts in scores.keywords.items():
        shares = f"{counts.precision:9.1%}  {counts.recall:6.1%}".replace("nan%", "   -")
        click.echo(f"{word:<{width}}  {shares}  {counts.true:6}")


def _print_classes(scores: Any) -> None:
    width = max(map(len, [*scores.names, *scores.unseen, "true class"]))
    click.echo(f"\n{'true class':<{width + 3}}  recall     IoU  % predicted as class 0, 1, ...")
    for number, (name, counts, recall, iou) in enumerate(
        zip(scores.names, scores.confusion, scores.recalls, scores.ious)
    ):
        shares = "".join(f"{100 * count / counts.sum():4.0f}" for count in counts) if counts.any() else ""
        click.echo(f"{number:>2} {name:<{width}}  {recall:6.1%}  {iou:6.1%} {shares}".replace("nan%", "   -"))
    for name in scores.unseen:
        click.echo(f"   {name:<{width}}  {0:6.1%}  {0:6.1%}  never trained on")


@main.command()
@click.argument("image", type=EXISTING_FILE)
@click.argument("scores", type=EXISTING_FILE)
@click.option("-o", "--output", type=_NEW_FILE, required=True, help="The mask: a PNG or, for a volume, a TIFF.")
@click.option("--logits", is_flag=True, help="SCORES holds logits, not probabilities.")
@click.option("--class-axis", type=int, default=-1, show_default=True, help="0 for PyTorch's layout.")
@click.option("--strength", type=float, default=1.0, show_default=True, help="How much to smooth.")
@_spacing
def refine(
    image: Path,
    scores: Path,
    output: Path,
    logits: bool,
    class_axis: int,
    strength: float,
    spacing: tuple[float, ...] | None,
) -> None:
    """Sharpen a network's SCORES, a .npy or TIFF file, along the edges of IMAGE."""
    from pyramids.annotators.examples import Example, decode, stored_of
    from pyramids.io.destinations import REFINED_NOTE, check_refined_output
    from pyramids.io.masks.legend import numbered
    from pyramids.io.outputs import write_classes
    from pyramids.pixels import ends_in_alpha

    refuse_to_overwrite(output, image, scores)
    check_refined_output(output)
    if output.suffix.lower() not in ((".tif", ".tiff") if spacing else (".png", ".tif", ".tiff")):
        raise click.UsageError("Name the output .png or .tif; a volume needs .tif.")
    n_axes = 3 if spacing else 2
    picture, has_alpha, _ = decode(Example(0, image), spacing, -1)
    picture = picture[..., :-1] if ends_in_alpha(picture, has_alpha) else picture
    stored = stored_of(scores, n_axes)
    if stored.values.ndim > n_axes and scores.suffix.lower() != ".npy" and stored.is_stack == (n_axes == 3):
        class_axis = -1  # the file says which axis holds its bands
    given: Any = {"logits" if logits else "probabilities": stored.picture()}
    found = pyr.refine(picture, **given, class_axis=class_axis, strength=strength, spacing=spacing)
    write_classes(output, found, numbered(max(int(found.max()), 0) + 1), REFINED_NOTE)
    click.echo(f"Wrote {output}")


def _load(path: Path, jobs: int | None) -> Any:
    return pyr.load(path).set_params(n_jobs=jobs, verbose=True)


def _cluster(address: str | None) -> Any:
    wait = click.get_current_context().meta["wait"]
    return pyr.cluster(address, wait=wait) if address else contextlib.nullcontext()


def _check_parameters(model: Any) -> None:
    """Refuse now what would otherwise fail after the training."""
    from pyramids.annotators.saving.files import check_saveable

    classifier = getattr(model, "classifier", None)
    if classifier is not None and not hasattr(classifier, "fit"):
        raise click.UsageError("A classifier is a scikit-learn object, so it can be chosen only from Python.")
    try:
        check_saveable(model)
    except TypeError as error:
        raise click.ClickException(str(error)) from error


def _check(model: Any, data: Any, keywords_suffice: bool) -> None:
    """Report unpaired files together with whatever else is wrong."""
    from pyramids.io.datasets.layouts import EXPECTED
    from pyramids.io.datasets.reader import report

    if isinstance(model, pyr.SceneAnnotator):
        if data.categories is None:
            raise ValueError("A scene model needs a sub-folder of images for each category.")
    elif not keywords_suffice:
        if data.masks is None:
            raise ValueError(f"The data set has no masks. {EXPECTED} For keywords, see docs/keywords.md.")
        report([f"{image} has no masks" for image, mask in zip(data.images, data.masks) if mask is None])
    if data.problems:
        report(data.problems + model.find_problems(data.images, data.masks))


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
