"""Each recipe of the manual runs, inside the package that it is for."""

import os
import subprocess
import sys

import pytest

from tests.test_docs import RECIPES, blocks

pytestmark = pytest.mark.recipes


@pytest.mark.parametrize("program", blocks(RECIPES, "python"), ids=lambda program: program.partition("\n")[0])
def test_a_recipe_runs(program, tmp_path):
    environment = os.environ | {"FIPY_SOLVERS": "scipy"}
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
