"""The manual agrees with the code, and its links lead somewhere."""

import re
import runpy
from urllib.parse import urlsplit

import pytest
import typer.main
from markdown_it import MarkdownIt
from support.tools import REPOSITORY

from variantkit.cli.app import app

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page):
    return [span for token in tokens(page) for span in token.children or ()]


def links(page):
    targets = [span.attrs.get("href") or span.attrs.get("src") for span in spans(page)]
    return [urlsplit(target) for target in targets if target]


def anchors(page):
    """As GitHub makes them from headings."""
    blocks = tokens(page)
    titles = [blocks[place + 1].content for place, token in enumerate(blocks) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def test_the_generated_pages_are_current():
    for name, text in runpy.run_path(str(DOCS / "generate.py"))["pages"]().items():
        assert (DOCS / name).read_text(encoding="utf-8") == text, "Run `python docs/generate.py`."


@each_page
def test_links_and_anchors_resolve(page):
    broken = [
        link.geturl()
        for link in links(page)
        if not link.scheme and not resolves(page.parent / (link.path or page.name), link.fragment)
    ]
    assert not broken


def test_the_readme_lists_every_page():
    listed = {REPOSITORY / link.path for link in links(PAGES[0])}
    assert not set(PAGES[1:]) - listed


def test_pages_that_the_code_names_exist():
    folders = [REPOSITORY / name for name in ("src", "build", "recipes", ".github")]
    files = [REPOSITORY / "variants.toml", *(path for folder in folders for path in folder.rglob("*"))]
    named = {
        (str(file.relative_to(REPOSITORY)), path.decode(), anchor.decode())
        for file in files
        if file.is_file() and "__pycache__" not in file.parts
        # The look-behind skips other sites' addresses.
        for path, anchor in re.findall(rb"(?<![\w/])(docs/[\w/-]+\.md)(?:#([\w-]+))?", file.read_bytes())
    }
    assert named
    assert not [(file, path) for file, path, anchor in named if not resolves(REPOSITORY / path, anchor)]


def test_the_commands_that_are_shown_exist_with_their_options():
    commands = typer.main.get_command(app).commands
    code = [each.content for page in PAGES for each in tokens(page) if each.type == "fence" and each.info == "sh"]
    code += [each.content for page in PAGES for each in spans(page) if each.type == "code_inline"]
    # A command ends at a comment, at another command, or where the engine's arguments start.
    shown = re.findall(r"(?m)(?:^|&& |\$\()variantkit ([a-z]+)(.*?)(?= -- |[#&)]|$)", "\n".join(code))
    assert shown
    for name, words in shown:
        known = {option for parameter in commands[name].params for option in parameter.opts}
        known |= {"--output-txt"} if name == "run" else set()  # whisper's own, which `run` passes on
        assert set(re.findall(r" (--?[A-Za-z][\w-]*)", words)) <= known, f"variantkit {name}{words}"
