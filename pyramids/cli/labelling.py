"""The commands that take images."""

from pathlib import Path
from typing import Any

import click

import pyramids as pyr
from graphmodels.cli import EXISTING_FILE, refuse_to_overwrite
from pyramids.cli.options import (
    NEW_FILE,
    load_model,
    object_options,
    on_cluster,
    spacing_option,
    workers_options,
)


@click.command()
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
@click.option("--probabilities", is_flag=True, help="Also write each class's probability.")
@click.option("--uncertainty", is_flag=True, help="Also write each pixel's uncertainty.")
@click.option("--polygons", is_flag=True, help="Also write GeoJSON. Needs the polygons extra.")
@click.option("--objects", is_flag=True, help="Also write a table of objects.")
@object_options
@workers_options
def annotate(
    model: Path,
    images: tuple[Path, ...],
    output: Path,
    jobs: int | None,
    scheduler: str | None,
    **outputs: Any,
) -> None:
    """Label IMAGES, which are files or folders. Run it again to resume."""
    with on_cluster(scheduler):
        report = pyr.annotate_files(load_model(model, jobs), images, output, **outputs)
    for image, fault in report.failed.items():
        click.echo(fault if image in fault else f"{image}: {fault}", err=True)
    click.echo(
        f"{report.annotated} annotated, {report.resumed} already done, {len(report.failed)} failed. See {output}"
    )
    if report.failed:
        raise SystemExit(1)


@click.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("images", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@workers_options
def rank(model: Path, images: tuple[Path, ...], jobs: int | None, scheduler: str | None) -> None:
    """List IMAGES, which are files or folders, by MODEL's uncertainty. Label the first ones next."""
    from pyramids.io.collection import find_images
    from pyramids.io.datasets.reader import report

    annotator = load_model(model, jobs)
    if isinstance(annotator, pyr.SceneAnnotator):
        raise click.UsageError("A scene model has no uncertainty to rank by.")
    files = find_images(images)
    with on_cluster(scheduler):
        report(annotator.find_problems(files))
        uncertainties = annotator.uncertainty(files)
    for uncertainty, file in sorted(zip(uncertainties, files), key=lambda pair: -pair[0]):
        click.echo(f"{uncertainty:.4f}\t{click.format_filename(file)}")


@click.command()
@click.argument("image", type=EXISTING_FILE)
@click.argument("scores", type=EXISTING_FILE)
@click.option("-o", "--output", type=NEW_FILE, required=True, help="The mask: .png, .tif or .nii.gz.")
@click.option("--probabilities", type=NEW_FILE, help="Write the refined probabilities to this .tif or .nii.gz.")
@click.option("--uncertainty", type=NEW_FILE, help="Write their entropy, from 0 to 1, to this .tif or .nii.gz.")
@click.option("--logits", is_flag=True, help="SCORES holds logits, not probabilities.")
@click.option("--class-axis", type=int, default=-1, show_default=True, help="0 for PyTorch's layout.")
@click.option("--strength", type=float, default=1.0, show_default=True, help="How much to smooth.")
@spacing_option
def refine(
    image: Path,
    scores: Path,
    output: Path,
    probabilities: Path | None,
    uncertainty: Path | None,
    logits: bool,
    class_axis: int,
    strength: float,
    spacing: tuple[float, ...] | None,
) -> None:
    """Sharpen a network's SCORES, a .npy, TIFF or NIfTI file, along the edges of IMAGE."""
    import numpy as np

    from pyramids.annotators.examples import Example, declared_spacing, decode, stored_of
    from pyramids.io.destinations import check_command_output
    from pyramids.io.images.geometry import aligned, resampled
    from pyramids.io.images.writer import check_format
    from pyramids.io.masks.legend import numbered
    from pyramids.io.outputs import write_classes
    from pyramids.io.products import with_gaps, write_floats
    from pyramids.metrics import scaled_entropy
    from pyramids.pixels import ends_in_alpha

    spacing, note = spacing or declared_spacing([image]), {"command": "refine"}
    n_axes = 3 if spacing else 2
    outputs = [path for path in (output, probabilities, uncertainty) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise click.UsageError("Give each output a name of its own.")
    for path in outputs:
        refuse_to_overwrite(path, image, scores)
        check_command_output(path, "refine")
        check_format(path, pyr.read_geometry(image), may_be_png=path is output and n_axes == 2)
    picture, has_alpha, _, geometry = decoded = decode(Example(0, image), spacing, -1)
    picture = picture[..., :-1] if ends_in_alpha(picture, has_alpha) else picture
    if (valid := decoded.valid_in(picture)) is not None:
        picture = np.ma.MaskedArray(picture, np.broadcast_to(~valid[..., None], picture.shape))
    stored = stored_of(scores, n_axes)
    values = stored.picture()
    if stored.geometry is not None:
        values = aligned(values, stored.geometry, resampled(geometry, stored.geometry.shape), str(scores))
    if stored.values.ndim > n_axes and scores.suffix.lower() != ".npy" and stored.is_stack == (n_axes == 3):
        class_axis = -1  # the file says which axis holds its bands
    given: Any = {"logits" if logits else "probabilities": values}
    given |= {"class_axis": class_axis, "strength": strength, "spacing": spacing}
    if probabilities or uncertainty:
        chances = pyr.refine_proba(picture, **given)
        found = np.where(chances.any(axis=-1), chances.argmax(axis=-1), -1)
        for each, values in ((probabilities, chances), (uncertainty, scaled_entropy(chances))):
            if each:
                write_floats(each, with_gaps(values, found), n_axes, note, geometry)
    else:
        found = pyr.refine(picture, **given)
    write_classes(output, found, numbered(max(int(found.max()), 0) + 1), note, geometry)
    click.echo(f"Wrote {', '.join(map(str, outputs))}")


@click.command()
@click.argument("mask", type=EXISTING_FILE)
@click.option("--image", type=EXISTING_FILE, help="For the intensities, and for the scale if the mask has none.")
@click.option("-o", "--output", type=NEW_FILE, required=True, help="A new .csv for a table, or .geojson for polygons.")
@click.option("--class", "classes", multiple=True, help="List this class. By default, all but the background.")
@click.option("--names", type=EXISTING_FILE, help="A model or a class list, if the mask has lost its classes' names.")
@object_options
def measure(
    mask: Path, image: Path | None, output: Path, classes: tuple[str, ...], names: Path | None, **options: Any
) -> None:
    """List the objects in MASK, such as one that you have edited."""
    from graphmodels.storage import check_output, saved_kind
    from pyramids.io.datasets.lists import read_classes

    if output.suffix.lower() not in (".csv", ".geojson"):
        raise click.UsageError("Name the output .csv or .geojson.")
    check_output(output, "output that is safe to replace", lambda _: False)  # a table cannot show that it is unedited
    if names is not None:
        options["names"] = pyr.load(names) if saved_kind(names) else read_classes(names)
    if output.suffix.lower() == ".csv":
        pyr.write_table(output, pyr.measure(mask, image, classes=classes or None, **options))
    else:
        pyr.write_polygons(output, mask, like=image, classes=classes or None, **options)
    click.echo(f"Wrote {output}")
