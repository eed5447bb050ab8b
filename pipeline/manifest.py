"""Manifests: CSV files that list the cases of a cohort."""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from corotree.transforms.errors import InputError

COLUMNS = ("case_id", "site", "split", "image", "label")


@dataclass(frozen=True)
class Case:
    case_id: str
    site: str
    split: str
    image: Path
    label: Path
    seed: int | None = None  # only a simulated case has one


def _case(row: dict[str, str], folder: Path, where: str) -> Case:
    if empty := [column for column in COLUMNS if not row.get(column)]:
        raise InputError(f"{where}: {', '.join(empty)} is empty")
    seed = row.get("seed", "").removesuffix(".0")  # pandas writes a column with gaps as floats
    if seed and not (seed.isdecimal() and int(seed) < 2**32):
        raise InputError(f"{where}: the seed is {seed!r}; expected a whole number from 0 to {2**32 - 1}")
    image, label = (folder / row[column].replace("\\", "/") for column in ("image", "label"))
    return Case(row["case_id"], row["site"], row["split"].lower(), image, label, int(seed) if seed else None)


def read_manifest(path: Path) -> list[Case]:
    """The cases in a manifest, with paths resolved against its folder. Cells may be parted by , ; or tab."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"cannot read {path}: it is not UTF-8 text; save it as CSV UTF-8") from None
    first = next((number for number, line in enumerate(lines) if "case_id" in line.lower()), None)
    if first is None:
        raise InputError(f"{path} has no header row; expected the columns {', '.join(COLUMNS)}")
    reader = csv.reader(lines[first:], delimiter=max(",;\t", key=lines[first].count), skipinitialspace=True)
    header = [name.strip().lower() for name in next(reader)]
    if wrong := [column for column in COLUMNS if header.count(column) != 1]:
        raise InputError(f"{path} must have each of these columns once: {', '.join(wrong)}")
    cases = []
    for cells in ([cell.strip() for cell in row] for row in reader):
        where = f"{path}, line {first + reader.line_num}"
        if any(cells[len(header) :]):
            raise InputError(f"{where}: more cells than the header has columns; quote a cell that holds the separator")
        if any(cells):
            cases.append(_case(dict(zip(header, cells, strict=False)), path.parent, where))
    if repeated := [name for name, count in Counter(case.case_id for case in cases).items() if count > 1]:
        raise InputError(f"{path} lists the case {repeated[0]} more than once")
    return cases


def select(cases: list[Case], **wanted: str | None) -> list[Case]:
    """The cases whose fields have the `wanted` values; None matches any."""
    given = {name: value for name, value in wanted.items() if value is not None}
    chosen = [case for case in cases if all(getattr(case, name) == value for name, value in given.items())]
    if not chosen:
        raise InputError(
            "the manifest has no case" + "".join(f" with {name} {value!r}" for name, value in given.items())
        )
    return chosen
