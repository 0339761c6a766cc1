"""Reads settings from a TOML file and `--set KEY=VALUE`, and explains what is wrong with them by key."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, get_args

from pydantic import BaseModel, ValidationError

from eddywall.closure.checked import Checked

type Table = dict[str, Any]


class Section(Checked):
    """A TOML table."""

    # Setting one of these dotted keys on the command line drops the file's value of its partner.
    ALTERNATIVES: ClassVar[dict[str, str]] = {}

    @classmethod
    def anchor_paths(cls, table: Table, folder: Path) -> None:
        """Make the paths in a file's `table`, which is not yet validated, start from that file's `folder`."""


def shipped_names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def find_settings(name_or_path: str | Path, shipped_folder: Path) -> Path:
    """The user's file, or else the shipped one of that name."""
    path, names = Path(name_or_path).expanduser(), shipped_names(shipped_folder)
    if path.is_file():
        return path
    if str(name_or_path) in names:
        return shipped_folder / f"{name_or_path}.toml"
    raise FileNotFoundError(f"{str(name_or_path)!r} is neither a file nor one of {', '.join(names)}")


def load_settings[Model: BaseModel](
    model_class: type[Model], name_or_path: str | Path, overrides: Sequence[str], shipped_folder: Path
) -> Model:
    """The settings in a file or a shipped one, with each `KEY=VALUE` of `overrides` applied in turn."""
    path = find_settings(name_or_path, shipped_folder)
    table, changes = _read_table(path), [_parse_override(text) for text in overrides]
    if issubclass(model_class, Section):
        model_class.anchor_paths(table, path.absolute().parent)
        for key in {key for key, _ in changes} & model_class.ALTERNATIVES.keys():
            parent, name = _locate(table, model_class.ALTERNATIVES[key])
            parent.pop(name, None)
    for key, value in changes:
        parent, name = _locate(table, key)
        parent[name] = value
    try:
        return model_class.model_validate(table)
    except ValidationError as error:
        known = list(dotted_keys(model_class))
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise ValueError("; ".join(dict.fromkeys(_explain(problem, known) for problem in problems))) from None


def dotted_keys(model_class: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """The name of every table and key."""
    for name, field in model_class.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from dotted_keys(kind, f"{prefix}{name}.")


def dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


@contextmanager
def blaming(key: str) -> Iterator[None]:
    """Put `key` before the message of an input or file error."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{key}: {error}") from error


def _read_table(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None


def _parse_override(text: str) -> tuple[str, Any]:
    key, _, value = (part.strip() for part in text.partition("="))
    if not value or not all(key.split(".")):
        raise ValueError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value[0] in "[{\"'":
            raise ValueError(f"{key}: {value} is not a valid TOML value") from None
        return key, value


def _locate(table: Table, key: str) -> tuple[Table, str]:
    """The table that holds a dotted `key`, made if need be, and the key's name in it."""
    *parents, name = key.split(".")
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise ValueError(f"{key}: {parent} is a value, not a table of keys")
    return table, name


def _explain(problem: Mapping[str, Any], known: list[str]) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    match problem["type"]:
        case "extra_forbidden":
            return f"{key}: unknown key{_hint(key, known)}"
        case "missing":
            return f"{key}: missing"
        case "model_type":
            return f"{key}: should be a table of keys, not {problem['input']!r}"
        case "value_error":
            return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{key}: {problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"


def _hint(key: str, known: list[str]) -> str:
    """Suggest the same name in another table, or else a near miss."""
    misplaced = [each for each in known if each.rpartition(".")[2] == key.rpartition(".")[2]]
    guesses = misplaced or difflib.get_close_matches(key, known, n=1, cutoff=0.75)
    return f" (did you mean {guesses[0]}?)" if guesses else ""
