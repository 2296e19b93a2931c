"""Writes a report, a comparison or a backtest in the format that was asked for."""

from importlib import import_module
from pathlib import Path

import click

from turnscope.options import Command
from turnscope.output import format_for, output_option, print_json, terminal_width, text_output
from turnscope_analysis.present.documents import terminal
from turnscope_analysis.present.documents.blocks import Document
from turnscope_core.errors import TurnscopeError

_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html", ".json": "json"}
_NOT_TEXT = (".pdf", ".csv", ".xlsx", ".docx", ".png", ".parquet")


def document_options(function: Command) -> Command:
    choice = click.Choice(["text", "markdown", "html", "json"])
    return click.option("--format", "format_", type=choice, help="Default: text.")(
        output_option(function)
    )


def write_document(
    document: Document, values: object, format_: str | None, output: str | None
) -> None:
    """Write `document` in the chosen format. For JSON, write `values`, its facts as data."""
    if not format_ and (suffix := Path(output or "").suffix.lower()) in _NOT_TEXT:
        raise TurnscopeError(
            f"This cannot be written as {suffix}. End --output with .txt, .md, .html or .json. "
            "For a table of your own, use `turnscope sql -o FILE.csv`."
        )
    format_ = format_for(format_, output, _BY_SUFFIX, "text")
    if format_ == "json":
        print_json(values, output)
        return
    with text_output(output) as out:
        if format_ == "text":
            out.write(terminal.render(document, terminal_width(output)))
        else:
            renderer = import_module(f"turnscope_analysis.present.documents.{format_}")
            out.write(renderer.render(document))
