"""Every `sh` and `python` block of the manual runs, page by page, in a scratch folder.

The commands run in this process, and training validates on few episodes, to save time.
"""

import importlib
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

import subtick
from subtick.desk import SCENARIOS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def runnable(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [block for block in blocks if block[1] or block[0] in ("sh", "python")]


@mock.patch.dict(SCENARIOS)  # a page registers one of its own
@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_a_page_runs(page, cli, tmp_path, monkeypatch, quick_validation):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, title, text in runnable(page):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        else:
            for program, *arguments in map(shlex.split, text.splitlines()):
                if program == "cd":
                    monkeypatch.chdir(*arguments)
                else:
                    status, _, errors = {"subtick": cli}[program](*arguments)
                    assert status == 0, f"{arguments}\n{errors}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_tables_of_parameters_are_as_declared(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    declared, tables = map(importlib.import_module, ("declared", "tables"))
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for name, rows in declared.TABLES.items():
        assert tables.as_markdown(rows) in text, f"run benchmarks/declared.py for {name}"


@pytest.mark.parametrize("module", ["subtick", "subtick.desk", "subtick.hardware", "subtick.logs"])
def test_every_public_name_has_a_docstring(module):
    home = importlib.import_module(module)
    public = {name: getattr(home, name) for name in home.__all__}
    made_up = [
        name for name, each in public.items() if (each.__doc__ or f"{name}(").startswith(f"{name}(")
    ]
    assert made_up == []


def test_the_tutorial_is_short_and_uses_public_names_only():
    ((_, _, program),) = runnable(ROOT / "docs" / "tutorial.md")
    assert len(program.splitlines()) < 60
    assert set(re.findall(r"subtick\.(\w+)", program)) <= set(subtick.__all__)
