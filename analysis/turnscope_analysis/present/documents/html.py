"""A document as one HTML file, with no script and nothing to fetch."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from turnscope_analysis.present.documents.blocks import Document
from turnscope_analysis.present.documents.plot import plot
from turnscope_core.text import printable


def render(document: Document) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "plot": plot,
        "text": printable,
    }
    return environment.get_template("page.html").render(document=document).strip() + "\n"
