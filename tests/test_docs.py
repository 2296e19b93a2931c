"""The manual says what the code does."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from docs.generate import PAGES
from tests.support.manual import MANUAL, ROOT, blocks
from turnscope.cli import main
from turnscope_core.settings import Settings


@pytest.mark.parametrize("name", PAGES)
def test_the_references_are_current(name):
    assert (ROOT / "docs" / name).read_text() == PAGES[name](), "run `make docs`"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in MANUAL[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in MANUAL:
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_settings_examples_load():
    examples = blocks("toml")
    assert examples
    for _, block in examples:
        Path("turnscope.toml").write_text(block)
        assert Settings.load().values == tomllib.loads(block)


def test_command_lines_use_real_commands_and_flags():
    calls = re.compile(r"(?:^|[ /])turnscope ([a-z]+\b.*)", re.M)
    context, checked = click.Context(main, **main.context_settings), 0
    for page, block in blocks("sh", "console", "cron", "ini", "yaml"):
        for call in calls.findall(block.replace("\\\n", " ")):
            name, *words = shlex.split(re.split(r" [|>&#]", call.partition('"')[0])[0])
            command = main.get_command(context, name)
            if isinstance(command, click.Group):
                command = command.get_command(context, words[0])
            assert command, f"{page.name}: turnscope {name}"
            known = {flag for each in command.params for flag in each.opts + each.secondary_opts}
            flags = {word.partition("=")[0] for word in words if word.startswith("--")}
            assert flags <= known, f"{page.name}: turnscope {call}"
            checked += 1
    assert checked > 20
