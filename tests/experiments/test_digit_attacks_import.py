import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_attacks_import_where_no_git_program_is_installed(tmp_path):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = [sys.executable, "-c", "import spurious_utils.experiments.digit_attacks"]
    done = subprocess.run(command, env=plain | {"PATH": str(tmp_path)}, capture_output=True)
    assert done.returncode == 0, done.stderr
