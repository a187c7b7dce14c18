import os
import subprocess
import sys
from pathlib import Path

import pytest

from queueworker.sandbox.programs import program

ROOT = Path(__file__).parents[2]


@pytest.mark.long
@pytest.mark.server
def test_the_wheel_runs_the_demo_in_a_clean_environment(tmp_path):
    """Without the sandbox extra, so it also shows that no role needs it; the servers are cached by now."""
    bin = tmp_path / "venv" / "bin"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["PATH"] = f"{bin}:{env['PATH']}"

    def run(*argv):
        done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    install = ["install", "--no-compile", "--constraint", ROOT / "constraints.txt", *tmp_path.glob("*.whl")]
    run(sys.executable, "-m", "pip", "--python", bin / "python", *install)
    assert run(program("kubectl"), "queueworker", "--version").startswith("queueworker, version")
    assert "Every step happened." in run(bin / "queueworker", "demo", "--once")
