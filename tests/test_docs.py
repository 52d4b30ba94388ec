"""Runs the examples in README.md and docs/*.md.

Each page runs in an empty folder, its fenced blocks in order:

- A `python` block is executed. A page's blocks share their names, as a notebook's cells do. Functions
  named `test_...` that take no arguments are called.
- A `toml` block with `[topology]`, `[problem]` and `[method]` is run on the `sim` engine and must exit
  with 0. One with only some of a scenario's keys is a fragment: it is checked against the schema, and
  a file that it names need not exist. Any other is only parsed.
- A block whose first line is a comment with just a file name, such as `# my_method.py`, is saved under
  that name for later blocks. A Python file is then compiled but not executed, and a
  `*.sweep.toml` is checked but not run.
- In a block that opens with `sh run`, each line that starts with `netsim` is run and must exit with 0,
  or with N if it ends in `# exits with N`.
- A block that opens with `python no-run` or `toml no-run` is only parsed. Use that for an excerpt, or
  for what needs a download or takes long.

Other blocks are ignored. Markdown renderers do not show the word after the language.
"""

import ast
import inspect
import linecache
import re
import shlex
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.scenario.load import load_scenario
from netsim.sweep.grid import load_sweep

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```([^\n`]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")
AROUND_A_FRAGMENT = {"topology": {"kind": "ring", "agents": 8}, "problem": {}, "method": {"name": "nids"}}


class Block(NamedTuple):
    line: int
    language: str
    marks: list[str]
    text: str


def blocks_of(page):
    text = page.read_text("utf-8")
    for match in FENCE.finditer(text):
        language, *marks = match[2].split() or [""]
        if language in ("python", "toml") or "run" in marks or FILE_NAME.match(match[3]):
            yield Block(text.count("\n", 0, match.start()) + 1, language, marks, textwrap.dedent(match[3]))


def run_page(page):
    names = {"__name__": "__main__"}
    for block in blocks_of(page):
        try:
            run_block(block, f"{page.name}:{block.line}", names)
        except Exception as error:
            error.add_note(f"The example is at {page.name}, line {block.line}.")
            raise


def run_block(block, place, names):
    assert set(block.marks) <= {"run", "no-run"}, f"{block.marks} is neither run nor no-run"
    file = (named := FILE_NAME.match(block.text)) and Path(named[1])
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block.text, "utf-8")
    if block.language == "python":
        ast.parse(block.text)
        if not file and "no-run" not in block.marks:
            run_python(block.text, place, names)
    elif block.language == "toml":
        table = tomllib.loads(block.text)
        if "no-run" not in block.marks:
            run_toml(table, file)
    elif "run" in block.marks:
        run_commands(block.text)


def run_python(text, place, names):
    linecache.cache[place] = len(text), None, text.splitlines(keepends=True), place
    exec(compile(text, place, "exec"), names)
    for name in [name for name in names if name.startswith("test_")]:
        if inspect.isfunction(names[name]) and not inspect.signature(names[name]).parameters:
            names.pop(name)()


def run_toml(table, file):
    if file and file.name.endswith(".sweep.toml"):
        load_sweep(file, {})
    elif table.keys() >= AROUND_A_FRAGMENT.keys():
        result = netsim.run(file or table, engine="sim", out=False)
        assert result.exit_code == 0, (result.summary["message"], result.summary["expect"])
    elif table.keys() & netsim.Scenario.model_fields and "base" not in table:
        check_fragment(table)


def check_fragment(table):
    try:
        load_scenario(AROUND_A_FRAGMENT | table | {"method": {"name": "nids"} | table.get("method", {})})
    except netsim.ScenarioError as error:
        if "there is no file" not in str(error):
            raise


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if line.startswith("netsim "):
            expected = int(code[1]) if (code := re.search(r"# exits with (\d+)", line)) else 0
            done = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
            assert done.exit_code == expected, f"{line}\n{done.output}"


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if any(blocks_of(page))]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(page):
    run_page(page)


@pytest.mark.parametrize(
    ("language", "example", "error"),
    [
        ("python", "import netsim\nnetsim.no_such_name", AttributeError),
        ("python", "def test_it():\n    assert False", AssertionError),
        ("python no-run", "def (", SyntaxError),
        ("toml", "[network]\nlatenzy = '1ms'", netsim.ScenarioError),
        (
            "toml",
            "topology = {kind = 'ring', agents = 3}\nproblem.l2 = 1\nmethod.name = 'dgd'\nexpect.rounds = 1",
            AssertionError,
        ),
    ],
)
def test_a_wrong_example_fails_and_names_its_line(language, example, error):
    page = Path("page.md")
    page.write_text(f"# Title\n\n```{language}\n{example}\n```\n")
    with pytest.raises(error) as caught:
        run_page(page)
    assert "page.md, line 3" in caught.value.__notes__[0]
