"""Rows as CSV and JSON. Each is written as it is read, so a result may be larger than memory."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TextIO

from turnscope_core.times import naive_utc

Cells = Sequence[Any]

# A spreadsheet runs a cell that starts so, even after blanks. Where it splits on semicolons or
# tabs, what follows one of those starts a cell too, whatever the quotes say.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
# JSON allows these raw, but a terminal obeys them.
_TERMINAL_CONTROLS = re.compile(r"[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def plain(value: Any) -> Any:
    """Convert a value for JSON. Times are UTC, intervals are seconds, NaN and infinity are null."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime):
        return naive_utc(value).isoformat() + "Z"
    if isinstance(value, dict):
        return {str(plain(key)): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def json_text(value: Any, indent: int | None = None) -> str:
    text = json.dumps(plain(value), ensure_ascii=False, indent=indent)
    return _TERMINAL_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def cell_text(value: Any) -> str:
    """Write a value that is not NULL as the text of one cell."""
    if isinstance(value, bool | dict | list | tuple):
        return json_text(value)
    if isinstance(value, datetime):
        return str(naive_utc(value))
    return str(plain(value) if isinstance(value, bytes | timedelta) else value)


def result_text(value: Any) -> str:
    """Write a value of a query's result for a person. CSV and JSON keep every digit."""
    if value is None:
        return "NULL"
    if not isinstance(value, float) or not math.isfinite(value) or not 1e-12 < abs(value) < 1e15:
        return cell_text(value)
    # Six digits or the cents, whichever says more.
    decimals = max(2, 5 - math.floor(math.log10(abs(value))))
    text = f"{value:.{decimals}f}".rstrip("0")
    return text + "0" if text.endswith(".") else text


def write_json(columns: Sequence[str], rows: Iterable[Cells], out: TextIO) -> None:
    names, separator = distinct(columns), "["
    for row in rows:
        out.write(separator + json_text(dict(zip(names, row, strict=True))))
        separator = ",\n "
    out.write("[]\n" if separator == "[" else "]\n")


def write_json_lines(columns: Sequence[str], rows: Iterable[Cells], out: TextIO) -> None:
    names = distinct(columns)
    for row in rows:
        out.write(json_text(dict(zip(names, row, strict=True))) + "\n")


def write_csv(columns: Sequence[str], rows: Iterable[Cells], out: TextIO) -> None:
    """Write rows as CSV. Text that a spreadsheet would run as a formula gets a leading `'`."""
    writer = csv.writer(out)
    writer.writerow(map(_csv_cell, columns))
    writer.writerows(map(_csv_cell, row) for row in rows)


def csv_text(columns: Sequence[str], rows: Iterable[Cells]) -> str:
    out = io.StringIO()
    write_csv(columns, rows, out)
    return out.getvalue()


def distinct(columns: Sequence[str]) -> list[str]:
    """Make column names unique (`a, a` becomes `a, a_1`), so that a JSON object keeps each."""
    names: list[str] = []
    for column in columns:
        name, number = column, 0
        while name in names or (number and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    is_number = isinstance(value, int | float | Decimal | timedelta)
    return cell_text(value) if is_number else _FORMULA_START.sub(r"\1'", cell_text(value))
