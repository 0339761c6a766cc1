"""Runs the case file in the folder that is its argument, or resumes it. Its last line of output says how it ended."""

import sys
from pathlib import Path

from eddywall.runs.driver.job import run_case

CASE_FILE = "case.toml"


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        run_case(folder / CASE_FILE, folder, resume=True)
    except (ValueError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
