"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RECIPES = ROOT / "docs/recipes.md"
EXAMPLES = [page for page in PAGES if page != RECIPES]  # which needs other packages


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in EXAMPLES if blocks(page, "python") or blocks(page, "console")], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    """Python blocks share one program. A console block's commands run; a sh block is only shown."""
    shutil.copytree(ROOT / "data/examples", tmp_path / "data/examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    commands = [line[2:] for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$ ")]
    for command in [
        [sys.executable, "-c", "\n".join(blocks(page, "python"))],
        *(["bash", "-c", each] for each in commands),
    ]:
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, (command, result.stderr)


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "data/README.md"], ids=str)
def test_links(page):
    """`make docs` checks those of the manual."""
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target
