"""Make a whole report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Group

from eddywall.postprocess.report.records import FORMAT_VERSION, run_record, write_csv
from eddywall.postprocess.report.runs import Run, load_runs
from eddywall.postprocess.report.tables import terminal_table


@dataclass(frozen=True)
class Report:
    """Assessed runs, ready to be shown or saved."""

    runs: list[Run]

    def table(self) -> Group:
        """The table and the notes, for `rich.print`."""
        return terminal_table(self.runs)

    def as_dict(self) -> dict[str, Any]:
        """Plain data for `json.dumps`, with None for what is unknown."""
        return {
            "format": "eddywall-report",
            "format_version": FORMAT_VERSION,
            "runs": [run_record(run) for run in self.runs],
        }

    def write(self, folder: str | Path | None = None) -> Path:
        """Write report.html, scores.csv and figures/, by default in the first run's folder. Return the page's path."""
        # matplotlib takes longer to import than everything else here takes to run.
        from eddywall.postprocess.report.figures import save_figures
        from eddywall.postprocess.report.page import render_page

        folder = Path(folder or self.runs[0].folder)
        figures = save_figures(self.runs, folder / "figures")
        write_csv(folder / "scores.csv", self.runs)
        page = folder / "report.html"
        page.write_text(render_page(self.runs, figures), encoding="utf-8")
        return page


def build_report(folders: Sequence[str | Path], reference: str | Path | None = None) -> Report:
    """Read and score the runs in `folders` against a reference's name or path, by default the nearest known flow."""
    return Report(load_runs(folders, reference))
