import os
import subprocess
from pathlib import Path

import pytest
import yaml

from queueworker.sandbox.programs import program

CHART = Path(__file__).parents[2] / "helm"


@pytest.fixture
def helm(tmp_path):
    def run(*arguments, values=None, kubeconfig="/nonexistent", fails=False, namespace="queueworker"):
        file = tmp_path / "values.yaml"
        file.write_text(yaml.safe_dump({"image": {"repository": "example/queueworker"}} | (values or {})))
        argv = [
            program("helm"),
            *(CHART if a == "CHART" else a for a in arguments),
            f"--namespace={namespace}",
        ]
        env = {"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        argv += ["--values", file] * ("CHART" in arguments)
        done = subprocess.run(argv, env=env, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    return run


@pytest.fixture
def render(helm):
    def objects(**values):
        rendered = helm("template", "queueworker", "CHART", values=values)
        found = filter(None, yaml.load_all(rendered, yaml.CSafeLoader))
        return {
            (obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj for obj in found
        }

    return objects
