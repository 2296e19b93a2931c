"""Writes the reference pages from the code. `make docs` runs it, and a test keeps them current."""

from pathlib import Path

import click

from turnscope.cli import main
from turnscope_analysis import catalog

_FIRST_TABLES = ["turns", "passes", "tool_calls", "sessions", "incidents"]


def tables_page() -> str:
    rest = [table.name for table in catalog.tables() if table.name not in _FIRST_TABLES]
    lines = [
        "# Tables",
        "",
        "Times are UTC, and what is not known is NULL. [Metrics](metrics.md) has the definitions.",
    ]
    for table in map(catalog.table, _FIRST_TABLES + rest):
        lines += ["", f"## {table.name}", "", table.grain, ""]
        shared = catalog.table(table.extends).columns if table.extends else ()
        lines += [f"It has every column of `{table.extends}`, and these.", ""] if shared else []
        lines += ["| Column | Type | Meaning |", "|---|---|---|"]
        for column in table.columns[len(shared) :]:
            meaning = column.description.replace("|", "\\|").replace("<", "&lt;")
            lines.append(f"| `{column.name}` | {column.type} | {meaning} |")
    return "\n".join(lines) + "\n"


def commands_page() -> str:
    top = click.Context(main, info_name="turnscope", terminal_width=100, **main.context_settings)
    lines = [
        "# Commands",
        "",
        "Settings come from flags, then the environment, then `turnscope.toml`. Data goes to",
        "stdout and progress to stderr. Until you have a store of your own, commands that only",
        "read use the demo's.",
        "",
        "`--format json` prints one document, in which times are UTC and end in `Z`, and what is",
        "not known is null. WHEN is a [day or a period](report.md#periods-and-baselines).",
        "",
        "| Exit code | Meaning |",
        "|--:|---|",
        "| 0 | Done |",
        "| 1 | An error, named on stderr |",
        "| 2 | The command line cannot be parsed |",
        "| 3 | `--fail-on` matched, after the result was written |",
    ]
    for name in main.list_commands(top):
        if command := main.get_command(top, name):
            context = click.Context(command, top, name)
            lines += ["", f"## {name}", "", "```text", command.get_help(context), "```"]
            for part, each in getattr(command, "commands", {}).items():
                if not each.hidden:
                    help_text = each.get_help(click.Context(each, context, part))
                    lines += ["", f"### {name} {part}", "", "```text", help_text, "```"]
    return "\n".join(lines) + "\n"


PAGES = {"tables.md": tables_page, "commands.md": commands_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (Path(__file__).parent / file_name).write_text(page(), "utf-8")
