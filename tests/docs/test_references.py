"""What the README and the manual point at exists."""

import re
from urllib.parse import unquote

import pytest
from typer.main import get_command

from scaffolder.cli.run_eval import app as run_eval
from scaffolder.cli.scaffold import app as scaffold
from support.manual import FENCED, ROOT

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]
OTHER_PROGRAM = re.compile(
    r"\b(?:git|pip|pytest|uv|go|llama-server|summarise|tool(?= --)"
    r"|python (?:-m |benchmarks/))[^`\n]*"
)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def flags(command):
    own = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return own.union(*map(flags, getattr(command, "commands", {}).values()))


def benchmark_flags():
    for script in (ROOT / "benchmarks").rglob("*.py"):
        yield from re.findall(r'"(--[\w-]+)"', script.read_text(encoding="utf-8"))


@every_page
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@every_page
def test_every_flag_exists(page):
    known = (
        {"--help", *benchmark_flags()} | flags(get_command(scaffold)) | flags(get_command(run_eval))
    )
    text = OTHER_PROGRAM.sub("", page.read_text(encoding="utf-8"))
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text)) - known == set()


def test_the_readmes_tables_list_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", prose(ROOT / "README.md"), re.M)
    assert sorted(ROOT / link for link in listed) == MANUAL
