"""The `eddywall` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from eddywall.runs import CASES
from eddywall.runs.launch import abort_on_failure, launcher_rank, start_mpi

app = typer.Typer(
    help="Learned large-eddy simulation of wall turbulence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key. VALUE is TOML, and a bare word is a string."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the newest checkpoint.")]


@app.command()
def run(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A TOML file, or a name from `eddywall cases`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for results and checkpoints.")],
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Run a case, alone or under mpirun."""
    comm = start_mpi()
    with abort_on_failure(comm):
        from eddywall.runs.driver.job import run_case
        from eddywall.solver.ranks import Ranks

        run_case(case, out, overrides or [], resume=resume, ranks=Ranks(comm))


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A TOML file, or the name of a shipped recipe.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The weights file to write.")],
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Train a closure through the differentiable solver."""
    from eddywall.runs.train import train

    train(recipe, out, overrides or [], resume)


@app.command()
def cases(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The case to print.")] = None) -> None:
    """List the shipped cases, or print one to copy and edit."""
    from eddywall.runs.settings import find_settings, shipped_names

    if name is not None:
        typer.echo(find_settings(name, CASES).read_text(encoding="utf-8"), nl=False)
        return
    for each in shipped_names(CASES):
        headline = (CASES / f"{each}.toml").read_text(encoding="utf-8").partition("\n")[0]
        typer.echo(f"{each:<10}{headline.removeprefix('# ')}")


def main(arguments: list[str] | None = None) -> None:
    """Under mpirun every rank meets the same bad input, and only the first one speaks."""
    if launcher_rank() == 0:
        _execute(arguments)
    else:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            _execute(arguments)


def _execute(arguments: list[str] | None) -> None:
    try:
        app(arguments, prog_name="eddywall")
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
