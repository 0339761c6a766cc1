"""The benchmark's results, for a terminal."""

from collections import Counter
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

FIGURES = {
    "nanoseconds_per_mode": ("ns/mode", "{:.0f}"),
    "bytes_per_mode": ("B/mode", "{:.0f}"),
    "fft_share": ("FFT", "{:.0%}"),
}


def benchmark_table(results: dict[str, Any]) -> Group:
    rows = results["rows"]
    machine = ", ".join(f"{name} {value}" for name, value in results["machine"].items() if value is not None)
    measured = groupby((row for row in rows if "seconds" in row), key=lambda row: row["group"])
    skipped = Counter(row["skipped"] for row in rows if "skipped" in row)
    return Group(
        Text(machine),
        *(_table(group, list(members)) for group, members in measured),
        *(Text(f"Skipped {count} of the rows: {reason}") for reason, count in skipped.items()),
        *(Text(f"Failed: {row['name']} on {_modes(row)}: {row['failed']}") for row in rows if "failed" in row),
    )


def _table(group: str, rows: list[dict[str, Any]]) -> Table:
    figures = {key: style for key, style in FIGURES.items() if any(key in row for row in rows)}
    table = Table(group, "modes", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("ms", *(heading for heading, _ in figures.values())):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("cost")
    for row in rows:
        cells = [form.format(row[key]) if key in row else "" for key, (_, form) in figures.items()]
        table.add_row(row["name"], _modes(row), f"{1e3 * row['seconds']:.2f}", *cells, _cost(row))
    return table


def _modes(row: dict[str, Any]) -> str:
    return "" if row["kind"] == "help" else "x".join(map(str, row["modes"]))


def _cost(row: dict[str, Any]) -> str:
    if (cost := row.get("relative_cost")) is None:
        return ""
    return f"{cost:.3g} x {row['relative_to']}" if cost >= 1 else f"{row['relative_to']} / {1 / cost:.3g}"
