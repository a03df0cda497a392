"""A program that follows the docs of a release keeps working."""

import pkgutil
import re
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.test_docs import PAGES, blocks

STORED = Path(__file__).parent / "v1"
SECTIONS = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", (STORED / "docs.md").read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("name", SECTIONS)
def test_the_examples_of_0_1_run(name, tmp_path):
    (tmp_path / "page.md").write_text(SECTIONS[name])
    released = blocks(tmp_path / "page.md")
    assert released
    if any(page.name == name and blocks(page) == released for page in PAGES):
        return  # today's page has the same programs, and they are run with it
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    namespace = {"__name__": __name__}
    for block in released:
        exec(compile(block, name, "exec"), namespace)


def test_every_name_that_0_1_showed_can_be_imported():
    names = (STORED / "names.txt").read_text().split()
    assert names and all(pkgutil.resolve_name(name) is not None for name in names)
