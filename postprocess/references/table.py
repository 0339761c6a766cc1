"""Read a text table by the names of its columns. Every published format names them, and so does a CSV."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eddywall.postprocess.references.reference import ReferenceDataError

# Spellings are in lower case, without the characters of `_DECORATION` and without a closing "+" or "plus".
_SPELLINGS = {
    "y": ["y", "y/h", "y/delta"],
    "U": ["u", "umean", "meanu"],
    "uv": ["uv", "ruv", "u'v'", "uv'"],
    "k": ["kx", "kz"],
    **{c + c: [c + c, f"r{c}{c}", f"{c}'{c}'"] for c in "uvw"},
    **{f"{c}_rms": [f"{c}'", f"{c}rms"] for c in "uvw"},
    **{f"E_{c}{c}": [f"e{c}{c}", f"e+{c}{c}"] for c in "uvw"},
}
_QUANTITIES = {spelling: quantity for quantity, spellings in _SPELLINGS.items() for spelling in spellings}
_DECORATION = re.compile(r"[\s^_{}<>$\\]")
_COMMENT_MARKS = "#%"
_SEPARATORS = (";", ",", " ")


@dataclass(frozen=True)
class Table:
    """The recognised columns of a file, by quantity, and the text above them."""

    path: Path
    columns: dict[str, np.ndarray]
    preamble: str

    def __getitem__(self, quantity: str) -> np.ndarray:
        if quantity not in self.columns:
            raise self.error(f"no column is named {quantity} (found {', '.join(self.columns)})")
        return self.columns[quantity]

    def error(self, cause: str) -> ReferenceDataError:
        return ReferenceDataError(f"{self.path}: {cause}")


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    cells: list[str]

    @property
    def quantities(self) -> list[tuple[str, int]]:
        """Each recognised quantity with the index of its column."""
        return [(quantity, index) for index, cell in enumerate(self.cells) if (quantity := _quantity(cell))]


def read_table(path: Path) -> Table:
    """Read columns separated by blanks, commas or semicolons, passing over notes, rules and empty lines."""
    # Only ASCII carries meaning here, so a note in another encoding does no harm.
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    try:
        header = _find_header(lines)
        return Table(path, _read_columns(lines, header), "\n".join(lines[: header.line]))
    except (ReferenceDataError, csv.Error) as error:
        raise ReferenceDataError(f"{path}: {error}") from error


def _find_header(lines: list[str]) -> _Header:
    """Of the lines above the numbers, take the last of those that name the most quantities."""
    candidates: list[_Header] = []
    for index, line in enumerate(lines):
        splits = [_Header(index, sep, _split(line.strip().lstrip(_COMMENT_MARKS), sep)) for sep in _SEPARATORS]
        if candidates and not _is_comment(line) and any(_is_mostly_numbers(split.cells) for split in splits):
            break
        candidates += [split for split in splits if len(split.quantities) >= 2]
    if not candidates:
        raise ReferenceDataError("no line of UTF-8 text names the columns; expected names such as y/h, y+, U+, uu+")
    return max(candidates, key=lambda header: (len(header.quantities), header.line))


def _read_columns(lines: list[str], header: _Header) -> dict[str, np.ndarray]:
    indices = dict(header.quantities)
    if len(indices) < len(header.quantities):
        names = ", ".join(header.cells[index] for _, index in header.quantities)
        raise ReferenceDataError(f"line {header.line + 1} names one quantity twice: {names}")
    rows = []
    for number, line in enumerate(lines[header.line + 1 :], start=header.line + 2):
        cells = _split(line, header.separator)
        if _is_comment(line) or _is_note(cells):
            continue
        if len(cells) != len(header.cells) and _filled_length(cells) != _filled_length(header.cells):
            raise ReferenceDataError(f"line {number} has {len(cells)} columns, but {len(header.cells)} are named")
        rows.append([_parse_cell(cells[index], quantity, number) for quantity, index in indices.items()])
    if len(rows) < 4:
        raise ReferenceDataError(f"only {len(rows)} rows of numbers follow the column names on line {header.line + 1}")
    return dict(zip(indices, np.array(rows).T, strict=True))


def _quantity(name: str) -> str | None:
    name = _DECORATION.sub("", name).lower()
    if name in ("y+", "yplus"):
        return "y+"
    return _QUANTITIES.get(name.removesuffix("+").removesuffix("plus"))


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _filled_length(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(tuple(_COMMENT_MARKS))


def _is_mostly_numbers(cells: list[str]) -> bool:
    count = sum(math.isfinite(_number(cell)) for cell in cells)
    return count >= 2 and 2 * count > sum(map(bool, cells))


def _is_note(cells: list[str]) -> bool:
    first = next(filter(None, cells), "")
    return not math.isfinite(_number(first)) and not _is_mostly_numbers(cells)


def _number(cell: str) -> float:
    """The value of a cell, with a decimal point or comma, or NaN."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _parse_cell(cell: str, quantity: str, line: int) -> float:
    if not math.isfinite(value := _number(cell)):
        raise ReferenceDataError(f"line {line} has {cell!r} for {quantity}, which is not a finite number")
    return value
