"""The `eddywall` command. Each command imports what it needs when it runs, so that `--help` answers at once."""

import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from eddywall.runs import CASES
from eddywall.runs.bench.plan import DEFAULT_BASELINE, GROUPS
from eddywall.runs.data_commands import data
from eddywall.runs.launch import (
    abort_on_failure,
    keep_freed_memory,
    keep_to_one_thread,
    launcher_rank,
    require_one_rank,
    start_mpi,
)

app = typer.Typer(
    help="Learned large-eddy simulation of wall turbulence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(data, name="data")

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key. VALUE is TOML, and a bare word is a string."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the newest checkpoint.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]


@app.command()
def run(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A TOML file, or a name from `eddywall cases`.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for results and checkpoints.")],
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Run a case, alone or under mpirun."""
    keep_to_one_thread()
    comm = start_mpi()
    with abort_on_failure(comm):
        from eddywall.runs.driver.job import run_case
        from eddywall.solver.ranks import Ranks

        run_case(case, out, overrides or [], resume=resume, ranks=Ranks(comm))


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of one or more runs.")],
    reference: Annotated[
        str | None, typer.Option(metavar="NAME_OR_PATH", help="By default the known flow nearest in Reynolds number.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write; by default the first run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score runs against a DNS, and write report.html."""
    from rich.console import Console

    from eddywall.postprocess.report.build import build_report

    result = build_report(folders, reference)
    if as_json:
        typer.echo(json.dumps(result.as_dict(), indent=2))
    else:
        Console().print(result.table())
    typer.echo(f"The report is in {result.write(out)}", err=as_json)


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write; by default DIR/fields.")] = None,
) -> None:
    """Write a run's snapshots, or its latest field, for ParaView."""
    require_one_rank("export")
    from eddywall.runs.export import export_fields

    typer.echo(f"Open {export_fields(folder, out, typer.echo)}")


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A TOML file, or the name of a shipped recipe.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The weights file to write.")],
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Train a closure, a state corrector, or an operator between arrays."""
    from eddywall.runs.training.command import train

    train(recipe, out, overrides or [], resume=resume)


@app.command()
def study(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="A TOML file, or a shipped study: closures, range, stability, poisson, bregman, ablation, "
            "baselines. The last four come in their paper's size too, as in poisson-paper.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the runs and the results.")],
    overrides: Overrides = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Keep this model, case or data set. May be repeated.")
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave out this model, case or data set. May be repeated.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Runs at a time; by default the cores.")] = None,
) -> None:
    """Run or train models, and compare them. Repeat it to resume."""
    keep_to_one_thread()
    from eddywall.runs.study.command import run_study
    from eddywall.runs.study.learning.catalogue import load_learning_study
    from eddywall.runs.study.learning.command import run_learning_study, select_entries
    from eddywall.runs.study.plan import plan_trials
    from eddywall.runs.study.schema import load_study

    if learning := load_learning_study(name, overrides or []):
        run_learning_study(learning, select_entries(learning, only or [], skip or []), out, jobs, say=typer.echo)
        return
    trials = plan_trials(load_study(name, overrides or []), only or [], skip or [])
    if any(outcome.status == "failed" for outcome in run_study(trials, out, jobs, say=typer.echo)):
        raise typer.Exit(1)


@app.command()
def cases(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The case to print.")] = None) -> None:
    """List the shipped cases, or print one to copy and edit."""
    from eddywall.runs.settings import find_settings, shipped_names

    if name is not None:
        typer.echo(find_settings(name, CASES).read_text(encoding="utf-8"), nl=False)
        return
    for each in shipped_names(CASES):
        headline = (CASES / f"{each}.toml").read_text(encoding="utf-8").partition("\n")[0]
        typer.echo(f"{each:<18}{headline.removeprefix('# ')}")


@app.command()
def bench(
    only: Annotated[
        list[str] | None, typer.Option(metavar="GROUP", help=f"Any of: {', '.join(GROUPS)}. May be repeated.")
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help=f"The plain Dedalus script; by default {DEFAULT_BASELINE}, if it is there."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Measure this many times over, and keep the fastest.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Time the solver, the closures, training and the commands."""
    from rich.console import Console

    from eddywall.runs.bench.runner import run_benchmark
    from eddywall.runs.bench.table import benchmark_table

    results = run_benchmark(only or list(GROUPS), baseline, rounds, say=lambda text: typer.echo(text, err=True))
    if as_json:
        typer.echo(json.dumps(results, indent=2))
    else:
        Console().print(benchmark_table(results))
    if any("failed" in row for row in results["rows"]):
        raise typer.Exit(1)


def main(arguments: list[str] | None = None) -> None:
    """Under mpirun every rank meets the same bad input, and only the first one speaks."""
    keep_freed_memory()
    if launcher_rank() == 0:
        _execute(arguments)
    else:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            _execute(arguments)


def _execute(arguments: list[str] | None) -> None:
    try:
        app(arguments, prog_name="eddywall")
    except (ValueError, OSError, FloatingPointError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
