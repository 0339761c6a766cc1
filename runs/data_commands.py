"""The `eddywall data` commands. Each imports what it needs when it runs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated

import typer

from eddywall.runs.jhtdb import DEFAULT_POINTS, DEFAULT_RETRIES, DEFAULT_TIMEOUT, SERVICE_URL, TOKEN_VARIABLE
from eddywall.runs.launch import require_one_rank

data = typer.Typer(help="Reference statistics and training data.", no_args_is_help=True, rich_markup_mode=None)

FRAMES = "FIRST:LAST:STEP"
Modes = Annotated[tuple[int, int, int], typer.Option(metavar="NX NY NZ", help="The LES grid.")]
Out = Annotated[Path, typer.Option(metavar="FILE", help="The HDF5 file to write.")]
Validation = Annotated[float, typer.Option(metavar="SHARE", help="Of the frames, at the end.")]
Gap = Annotated[float, typer.Option(metavar="TIME", help="Left out before the validation part, in h/U_b.")]
Sharp = Annotated[bool, typer.Option("--sharp", help="Cut off sharply, as `data filter` does, in place of the box.")]
Span = Annotated[str | None, typer.Option(metavar="FIRST:LAST", help="Grid points, from 1; by default all.")]
Url = Annotated[str, typer.Option("--url", metavar="URL", help="The cutout service.")]
TokenFile = Annotated[Path | None, typer.Option(metavar="FILE", help=f"Holds the token; by default ${TOKEN_VARIABLE}.")]
Points = Annotated[int, typer.Option(metavar="N", help="The most grid points in one request.")]
Retries = Annotated[int, typer.Option(metavar="N", help="Further tries of a request that fails.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="How long the service may stay silent.")]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead with a download of more than 1 GiB.")]
VALIDATION, GAP = 0.2, 10.0


@data.command()
def download() -> None:
    """Fetch JHTDB's channel statistics into EDDYWALL_DATA, or else the user's cache."""
    from eddywall.postprocess.references.download import download_jhtdb

    typer.echo(f"JHTDB's statistics are in {download_jhtdb()}")


@data.command("filter")
def filter_run(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run with snapshots.")],
    modes: Modes,
    out: Out,
    validation: Validation = VALIDATION,
    gap: Gap = GAP,
) -> None:
    """Filter a run's snapshots onto an LES grid, as data for training."""
    require_one_rank("data filter")
    from eddywall.runs.filter_snapshots import filter_snapshots

    filter_snapshots(run, modes, out, validation=validation, gap=gap, say=typer.echo)


@data.command("list")
def list_references() -> None:
    """List the known reference flows, and say whose files are at hand."""
    from eddywall.postprocess.references.catalogue import KNOWN_FLOWS, data_folder

    typer.echo(f"In {data_folder()}:")
    for name, flow in KNOWN_FLOWS.items():
        presence = "present" if flow.path.is_file() else "missing"
        typer.echo(f"{name:<12}Re_tau {flow.re_tau:<6.0f}{presence}  {flow.file}")


@data.command()
def cutout(
    frames: Annotated[str, typer.Option(metavar=FRAMES, help="Of JHTDB's 1 to 4000. One number will do.")],
    out: Out,
    x: Span = None,
    y: Span = None,
    z: Span = None,
    url: Url = SERVICE_URL,
    token_file: TokenFile = None,
    points: Points = DEFAULT_POINTS,
    retries: Retries = DEFAULT_RETRIES,
    timeout: Timeout = DEFAULT_TIMEOUT,
    yes: Yes = False,
) -> None:
    """Download a box of JHTDB's channel, unfiltered. Repeat it to resume."""
    require_one_rank("data cutout")
    from eddywall.runs.jhtdb.credentials import read_token
    from eddywall.runs.jhtdb.cutout import download_cutout
    from eddywall.runs.jhtdb.database import CHANNEL
    from eddywall.runs.jhtdb.service import Service

    numbers, box = CHANNEL.parse_frames(frames), CHANNEL.parse_box(x, y, z)
    token = read_token(token_file)
    with Service(CHANNEL, url, token, points=points, retries=retries, timeout=timeout, say=typer.echo) as service:
        download_cutout(service, numbers, box, out, agreed=yes, say=typer.echo)


@data.command("import")
def import_cutouts(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Cutouts that together hold whole frames.")],
    modes: Modes,
    out: Out,
    frames: Annotated[
        list[str] | None, typer.Option(metavar=FRAMES, help="By default all in the files. May be given twice.")
    ] = None,
    validation: Validation = VALIDATION,
    gap: Gap = GAP,
    sharp: Sharp = False,
) -> None:
    """Filter JHTDB cutout files onto an LES grid, as data for training."""
    require_one_rank("data import")
    from eddywall.runs.jhtdb.database import CHANNEL
    from eddywall.runs.jhtdb.les_frames import LesFrames
    from eddywall.runs.jhtdb.training_set import import_files

    numbers = [number for each in frames or [] for number in CHANNEL.parse_frames(each)]
    les = LesFrames(CHANNEL, modes, sharp=sharp)
    import_files(files, numbers, les, out, validation=validation, gap=gap, say=typer.echo)


@data.command()
def stream(
    frames: Annotated[
        list[str], typer.Option(metavar=FRAMES, help="Of JHTDB's 1 to 4000. A second, later series is for validation.")
    ],
    modes: Modes,
    out: Out,
    validation: Validation = VALIDATION,
    gap: Gap = GAP,
    sharp: Sharp = False,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keeps the filtered frames; by default FILE.frames.")
    ] = None,
    url: Url = SERVICE_URL,
    token_file: TokenFile = None,
    points: Points = DEFAULT_POINTS,
    retries: Retries = DEFAULT_RETRIES,
    timeout: Timeout = DEFAULT_TIMEOUT,
    yes: Yes = False,
) -> None:
    """Filter JHTDB's frames while downloading them, as data for training. Repeat it to resume."""
    require_one_rank("data stream")
    from eddywall.runs.jhtdb.credentials import read_token
    from eddywall.runs.jhtdb.database import CHANNEL
    from eddywall.runs.jhtdb.service import Service

    numbers = [number for each in frames for number in CHANNEL.parse_frames(each)]
    token = read_token(token_file)
    with Service(CHANNEL, url, token, points=points, retries=retries, timeout=timeout, say=typer.echo) as service:
        from eddywall.runs.jhtdb.les_frames import LesFrames
        from eddywall.runs.jhtdb.training_set import stream_frames

        les, cache = LesFrames(CHANNEL, modes, sharp=sharp), cache or Path(f"{out}.frames")
        stream_frames(service, numbers, les, out, cache, validation=validation, gap=gap, agreed=yes, say=typer.echo)
