"""Writes a report, a comparison or a backtest in the format that was asked for."""

from importlib import import_module

import click

from turnscope.options import Command
from turnscope.output import format_for, output_option, text_output
from turnscope_analysis.query.formats import json_text
from turnscope_analysis.report.document import Document

_BY_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html", ".json": "json"}
_RENDERERS = {"text": "terminal", "markdown": "markdown", "html": "html"}


def document_options(function: Command) -> Command:
    choice = click.Choice([*_RENDERERS, "json"])
    return click.option("--format", "format_", type=choice, help="Default: text.")(
        output_option(function)
    )


def write_document(
    document: Document, values: object, format_: str | None, output: str | None
) -> None:
    """`values` are the same facts, for JSON."""
    format_ = format_for(format_, output, _BY_SUFFIX, "text")
    with text_output(output) as out:
        if format_ == "json":
            out.write(json_text(values, indent=2) + "\n")
        else:
            renderer = import_module(f"turnscope_analysis.report.render.{_RENDERERS[format_]}")
            out.write(renderer.render(document))
