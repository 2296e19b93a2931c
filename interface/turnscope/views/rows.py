"""A query's rows, in the format that was asked for."""

import io
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from typing import TextIO

import click

from turnscope.output import binary_output, text_output
from turnscope_analysis.present import formats
from turnscope_analysis.present.grid import result_lines
from turnscope_analysis.query.result import Cells, heading, stream
from turnscope_analysis.query.statements import Script
from turnscope_core.errors import TurnscopeError
from turnscope_core.text import counted, printable

_MOST_ON_A_SCREEN = 1000
_WRITERS = {"csv": formats.write_csv, "json": formats.write_json, "jsonl": formats.write_json_lines}


def print_script(script: Script, format_: str, output: str | None = None) -> None:
    """Run and print a script in its own thread, because a busy DuckDB may never notice Ctrl+C."""
    with ThreadPoolExecutor(1) as pool:
        printing = pool.submit(_print_script, script, format_, output)
        try:
            while not printing.done():
                wait([printing], timeout=0.1)  # the signal may go to a thread that cannot raise
        finally:
            while not printing.done():
                script.interrupt()
                wait([printing], timeout=0.05)
        printing.result()


def _print_script(script: Script, format_: str, output: str | None) -> None:
    if format_ == "parquet":
        with binary_output(output) as binary:
            if binary.isatty():
                raise TurnscopeError("Parquet is not text. Pass --output FILE, or redirect it.")
            script.write_parquet(binary)
        return
    executed = script.execute()
    if script.is_plan and format_ == "table":
        with text_output(output) as out:
            for *_, plan in stream(executed):
                out.writelines(printable(line) + "\n" for line in plan.split("\n"))
    elif script.gives_rows or format_ != "table":
        print_rows(heading(executed)[0], stream(executed), format_, output)
    else:
        executed.fetchall()


def print_rows(
    columns: Sequence[str], rows: Iterable[Cells], format_: str, output: str | None = None
) -> None:
    with text_output(output) as out:
        if format_ == "table":
            _print_table(columns, rows, out)
        elif format_ == "csv" and out.isatty():
            text = io.StringIO()
            formats.write_csv(columns, rows, text)
            out.writelines(printable(line) + "\n" for line in text.getvalue().split("\r\n")[:-1])
        else:
            _WRITERS[format_](columns, rows, out)


def _print_table(columns: Sequence[str], rows: Iterable[Cells], out: TextIO) -> None:
    if not out.isatty():
        out.writelines(line + "\n" for line in result_lines(columns, list(rows)))
        return
    shown = list(islice(rows, _MOST_ON_A_SCREEN + 1))
    room = shutil.get_terminal_size().columns
    out.writelines(line + "\n" for line in result_lines(columns, shown[:_MOST_ON_A_SCREEN], room))
    out.flush()
    if len(shown) > _MOST_ON_A_SCREEN:
        note = f"The first {_MOST_ON_A_SCREEN:,} rows. A pipe, --output or --format gets them all."
    else:
        note = counted(len(shown), "row")
    click.secho(note, dim=True, err=True)
