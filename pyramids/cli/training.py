"""The commands that take a data set."""

import json
import re
from pathlib import Path
from typing import Any

import click

import pyramids as pyr
from graphmodels.cli import EXISTING_FILE
from pyramids.cli.options import (
    DATASET_PATH,
    NEW_FILE,
    keywords_option,
    load_model,
    on_cluster,
    polygon_options,
    spacing_option,
    split_option,
    workers_options,
)

_MODELS = {
    "crf": "Annotator",
    "hmrf": "HMRFAnnotator",
    "shmm": "SpatialHMMAnnotator",
    "scene": "SceneAnnotator",
}


def _bands(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    numbers = text.replace(",", " ").split()
    if not numbers or not all(map(str.isdecimal, numbers)):
        raise click.BadParameter("give channels counted from 0, as in 2,1,0.")
    return tuple(map(int, numbers))


def _ignored(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[Any] | None:
    values: list[Any] = []
    for text in texts:
        if re.fullmatch(r"-?\d+", text):
            values.append(int(text))
        elif re.fullmatch(r"#[0-9a-fA-F]{6}", text):
            values.append(list(bytes.fromhex(text[1:])))
        elif re.fullmatch(r"\d+(, *\d+){2}", text):
            values.append([int(part) for part in text.split(",")])
        elif text.lower() != "none":
            raise click.BadParameter(f"{text!r} is not an id, R,G,B, #RRGGBB or none. For several, repeat the option.")
    return values if texts else None


def _settings(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    if bare := [text for text in texts if "=" not in text]:
        raise click.BadParameter(f"{bare[0]!r} has no value. Write {bare[0]}=VALUE.")
    return {name: _value(text) for name, _, text in (setting.partition("=") for setting in texts)}


@click.command()
@click.argument("dataset", type=DATASET_PATH)
@split_option
@keywords_option
@click.option("--strokes", is_flag=True, help="Learn from strokes, which only some of the images need have.")
@click.option(
    "--model",
    "kind",
    type=click.Choice(list(_MODELS)),
    help="By default crf, or scene for a folder per category.",
)
@click.option("-o", "--output", type=NEW_FILE, required=True, help="The model file.")
@click.option("--solver", help="Such as icm, trws or expansion.")
@click.option("--deep", is_flag=True, help="Add DINOv2 features to crf. Needs the deep extra.")
@click.option("--bands", metavar="N,N,...", callback=_bands, help="The channels to use, counted from 0.")
@click.option("--deep-bands", metavar="R,G,B", callback=_bands, help="The one or three of those that --deep sees.")
@polygon_options
@click.option(
    "--ignore",
    multiple=True,
    metavar="ID|R,G,B|none",
    callback=_ignored,
    help="A mask value that means unlabelled. May be repeated.",
)
@spacing_option
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=JSON",
    callback=_settings,
    help="Any parameter of the estimator, as in block_size=16.",
)
@workers_options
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
    deep_bands: tuple[int, ...] | None,
    uncovered: str | None,
    class_property: str | None,
    ignore: list[Any] | None,
    spacing: tuple[float, ...] | None,
    settings: dict[str, Any],
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Train on DATASET: images with masks, polygons, strokes or keywords, or a folder of images for each category.

    DATASET is a folder, a JSON file of polygons, or a CSV file of keywords.
    """
    from pyramids.io.destinations import check_model_output

    check_model_output(output)
    if deep_bands and (not deep or len(deep_bands) not in (1, 3)):
        raise click.UsageError("--deep-bands goes with --deep, and takes one channel or three.")
    if strokes and (keywords or (dataset.is_file() and not dataset.suffix.lower().endswith("json"))):
        raise click.UsageError("Train on strokes or on keywords, not on both.")
    if (strokes or keywords) and kind not in (None, "crf"):
        raise click.UsageError("Only the crf model learns from strokes or keywords.")
    reading: Any = {"strict": False, "uncovered": uncovered, "class_property": class_property}
    data = pyr.read_dataset(dataset.absolute(), split, keywords=keywords, strokes=strokes, **reading)
    kind = kind or ("crf" if data.masks or data.keywords or not data.categories else "scene")
    from_keywords = kind == "crf" and data.keywords is not None and not (data.masks and all(data.masks))
    if kind == "shmm" and not data.masks and data.categories:
        kind = "scene"
    features = pyr.Dinov2(bands=deep_bands) if deep else None
    given: Any = {"solver": solver, "spacing": spacing, "bands": bands, "features": features, "n_jobs": jobs}
    given |= {"ignore": ignore} | settings
    model = getattr(pyr, _MODELS[kind])(class_names=data.class_names, verbose=True)
    model.set_params(**{name: value for name, value in given.items() if value is not None})
    _check_parameters(model)
    with on_cluster(scheduler):
        _check(model, data, from_keywords)
        if strokes:
            model.fit_scribbles(data.images, data.masks)
        elif from_keywords:
            model.fit_keywords(data.images, data.keywords, data.masks)
        else:
            model.fit(data.images, *([data.categories, data.masks] if kind == "scene" else [data.masks]))
    model.set_params(n_jobs=None, verbose=False).save(output)
    click.echo(f"Trained {type(model).__name__} on {len(data)} images. Wrote {output}")


@click.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("dataset", type=DATASET_PATH)
@split_option
@keywords_option
@polygon_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with shares from 0 to 1.")
@click.option("--confusion", type=NEW_FILE, help="Draw the confusion matrix in this file.")
@workers_options
def evaluate(
    model: Path,
    dataset: Path,
    split: str | None,
    keywords: bool,
    uncovered: str | None,
    class_property: str | None,
    as_json: bool,
    confusion: Path | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Score MODEL on DATASET, which has masks, keywords or categories."""
    from pyramids.io.destinations import check_figure_output, write_figure

    check_figure_output(confusion, "confusion")
    annotator = load_model(model, jobs)
    is_scene, knows_words = isinstance(annotator, pyr.SceneAnnotator), annotator.ids_from_ != "masks"
    reading: Any = {"strict": False, "uncovered": uncovered, "class_property": class_property}
    data = pyr.read_dataset(dataset.absolute(), split, keywords=keywords and not is_scene, **reading)
    if knows_words and data.categories and not (data.masks or data.keywords):
        data = pyr.read_dataset(dataset.absolute(), split, strict=False, keywords=True)
    if confusion and not (is_scene or data.masks) and data.keywords:
        raise click.UsageError("A confusion matrix needs masks.")
    with on_cluster(scheduler):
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
