"""The manual agrees with the code."""

import re
import shlex

import click
import pytest
import yaml

from queueworker import registry
from queueworker.cli import cli
from tests.docs.reference import PAGES, ROOT

MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_generated_page_is_current(page):
    assert page.read_text() == PAGES[page], "run `make docs`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(folder, link, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_somewhere():
    links = [
        (page, link) for page in MANUAL for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ]
    assert [(page.name, link) for page, link in links if not leads_somewhere(page.parent, link, page)] == []
    code = [
        *ROOT.glob("queueworker/**/*.py"),
        *ROOT.glob("helm/**/*.yaml"),
        *ROOT.glob("docs/examples/**/*.yaml"),
    ]
    named = {link for file in code for link in re.findall(r"docs/[-\w/]+\.md(?:#[-\w]+)?", file.read_text())}
    assert [link for link in named if not leads_somewhere(ROOT, link)] == []
    assert len(links) > 100


def test_every_command_in_the_manual_exists_with_its_flags():
    pattern = r"(?:^\$? ?|`)(?:kubectl )?queueworker ([a-z][^`#>\\\n]*)"
    prose = ("patches", "reads", "has")
    lines = {line for page in MANUAL for line in re.findall(pattern, page.read_text(), re.MULTILINE)}
    assert len(lines) > 50
    for line in (line for line in lines if line.split()[0] not in prose and "…" not in line):
        command, words = cli, shlex.split(line)
        while isinstance(command, click.Group):
            command = command.commands.get(words.pop(0))
        assert command, line
        flags = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
        assert flags <= {flag for each in command.params for flag in each.opts}, line


def keys_of(value):
    return {key: keys_of(inner) for key, inner in value.items()} if isinstance(value, dict) else None


def test_the_settings_page_has_every_key_with_its_default(tmp_path):
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/reference/settings.md").read_text(), re.DOTALL)
    (file := tmp_path / "settings.yaml").write_text(text)
    documented, defaults = (registry.load(each)[0].model_dump(by_alias=True) for each in (file, None))
    assert documented == defaults
    assert keys_of(yaml.safe_load(text)) == keys_of(defaults)
