"""The report as one HTML page that needs no other file."""

import json
from base64 import b64encode
from pathlib import Path

import jinja2

from eddywall.postprocess.report.figures import SavedFigure
from eddywall.postprocess.report.records import run_record
from eddywall.postprocess.report.runs import Run
from eddywall.postprocess.report.tables import FOOTNOTE, table_sections


def render_page(runs: list[Run], figures: list[SavedFigure]) -> str:
    """Fill the template, with the figures embedded."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda path: b64encode(path.read_bytes()).decode()
    environment.filters["indented_json"] = lambda value: json.dumps(value, indent=2, ensure_ascii=False)
    records = [run_record(run) for run in runs]
    references = {record["reference"]["name"]: record["reference"] for record in records if record["reference"]}
    return environment.get_template("page.html.jinja").render(
        runs=records, sections=table_sections(runs), footnote=FOOTNOTE, figures=figures, references=references.values()
    )
