"""Runs the docs' Python examples and gqsim commands. A page's blocks run in order, in one "
"directory."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from gqsim_cirq.cli.main import main

ROOT = Path(__file__).parent.parent
CODE_BLOCK = re.compile(
    r"(?<!<!-- not run -->\n)^```(python|sh|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE
)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def run_command(line):
    result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    assert bool(result.exit_code) == line.endswith("# fails"), result.output


def convert_to_python(language, text):
    if language == "sh":
        return "\n".join(f"run_command({line!r})" for line in re.findall(r"(?m)^gqsim .*", text))
    if language == "toml":  # Its first line is a comment with the file's name.
        return f"Path({text.split()[1]!r}).write_text({text!r})"
    return text


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_page_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = [convert_to_python(*block) for block in CODE_BLOCK.findall(page.read_text("utf-8"))]
    (script := tmp_path / "example.py").write_text("\n".join(blocks), "utf-8")
    runpy.run_path(str(script), {"run_command": run_command, "Path": Path}, "__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
