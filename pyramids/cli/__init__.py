"""The ``pyramids`` command. Heavy imports wait until a command runs, so that ``--help`` is instant."""

import functools
import logging
from pathlib import Path

import click

from graphmodels.cli import Commands
from pyramids.cli.labelling import annotate, measure, rank, refine
from pyramids.cli.options import NEW_FILE
from pyramids.cli.training import evaluate, train


@click.group(cls=Commands, commands=[train, evaluate, annotate, rank, refine, measure])
@click.version_option(package_name="graphmodels-pyramids")
def main() -> None:
    """Label images with graphical models."""
    logging.basicConfig(format="%(message)s")
    log = logging.getLogger("pyramids")
    click.get_current_context().call_on_close(functools.partial(log.setLevel, log.level))
    log.setLevel(logging.INFO)


@main.command()
@click.option("-o", "--output", type=NEW_FILE, default="demo.png", show_default=True, help="The figure.")
def demo(output: Path) -> None:
    """Label a photograph from strokes, and test three models on composed scenes. Needs no download."""
    from pyramids.demo import run_demo
    from pyramids.io.destinations import check_figure_output

    check_figure_output(output, "demo")
    logging.getLogger("pyramids").setLevel(logging.ERROR)
    run_demo(output, click.echo)
