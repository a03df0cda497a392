import re

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    namespace = {"__name__": __name__}
    for block in blocks(page):
        exec(compile(block, page.name, "exec"), namespace)


def test_a_new_task_takes_at_most_thirty_lines():
    for block in blocks(ROOT / "docs" / "extending.md")[:2]:
        assert len([line for line in block.splitlines() if line]) <= 30


def test_the_architecture_covers_every_package():
    page = (ROOT / "docs" / "architecture.md").read_text()
    modules = [path.stem for path in (ROOT / "litfeed").iterdir() if path.name[0] != "_" and path.name != "py.typed"]
    assert [name for name in modules if f"`{name}`" not in page] == []
    named = re.findall(r"`([\w/]+\.py)`", page)
    assert [name for name in named if not list((ROOT / "litfeed").rglob(name))] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
