"""The filtered DNS that the corrector's studies make for themselves."""

import json
import shutil
import signal
from pathlib import Path

from eddywall.closure.checked import NonNegative
from eddywall.runs.driver.folder import SNAPSHOT_FOLDER, SUMMARY_FILE
from eddywall.runs.driver.job import run_case
from eddywall.runs.filter_snapshots import filter_snapshots
from eddywall.runs.schema import Modes, load_case
from eddywall.runs.settings import Section, Table

DATA_FILE = "filtered.h5"
HELD_OUT_SHARE = 0.5


class Dns(Section):
    case: str = "dns180-small"
    overrides: list[str] = []  # noqa: RUF012
    modes: Modes = (16, 32, 16)  # of the filter
    gap: NonNegative = 10.0

    def identity(self) -> Table:
        case = load_case(self.case, self.overrides)
        if case.output.snapshot_every is None:
            raise ValueError(f"dns.case: {self.case} does not set output.snapshot_every")
        return {"case": case.model_dump(mode="json", exclude_defaults=True), "modes": self.modes, "gap": self.gap}

    def generate(self, folder: Path, device: str) -> bool:
        """Whether the set is whole. If not, a signal stopped the DNS, which can resume."""
        run, out = folder / "dns", folder / DATA_FILE
        if not out.exists():
            run_case(self.case, run, [*self.overrides, f"solver.device={device}"], resume=True)
            if not json.loads((run / SUMMARY_FILE).read_text())["finished"]:
                signal.raise_signal(signal.SIGTERM)  # the run took the signal that the study must heed too
                return False
            filter_snapshots(run, self.modes, out, validation=HELD_OUT_SHARE, gap=self.gap, say=print)
        shutil.rmtree(run / SNAPSHOT_FOLDER, ignore_errors=True)
        return True
