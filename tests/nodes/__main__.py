"""`make nodes`: our image, chart and agent on two real nodes. Only the guests reboot, or run a kubelet."""

import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import click

from queueworker.errors import QueueworkerError
from tests.nodes import disk, images, tools
from tests.nodes.scenarios import SCENARIOS
from tests.nodes.stage import Stage


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--inside", is_flag=True, hidden=True)
def main(names, inside):
    """Run the named scenarios, or all of them."""
    if not inside:
        tools.install_what_is_missing()
        tools.CACHE.mkdir(parents=True, exist_ok=True)
        disk.build()
        images.build()
        os.execvp("unshare", ["unshare", "--net", sys.executable, "-m", __package__, "--inside", *names])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory, failed = Path(tempfile.mkdtemp(prefix="queueworker-nodes-")), []
    try:
        with Stage(directory) as stage:
            if not passes("two guests join a cluster", lambda _: stage.start(), stage):
                failed.append("start")
            for name in () if failed else names or SCENARIOS:
                if not passes(f"{name}: {SCENARIOS[name].__doc__}", SCENARIOS[name], stage):
                    failed.append(name)
    finally:
        if failed:
            tools.say(f"The guests' journals and the other logs are in {directory}")
        else:
            shutil.rmtree(directory)
    sys.exit(bool(failed))


def passes(title, scenario, stage):
    began, result = time.monotonic(), "ok"
    try:
        scenario(stage)
    except Exception:
        result = "FAILED"
        traceback.print_exc()
        with suppress(Exception):
            state = stage.kubectl("get", "nodes,nodeagents,pods,events", "--all-namespaces", "-o", "yaml")
            (stage.directory / f"{title.partition(':')[0]}.yaml").write_text(state)
    print(f"{result:6} {time.monotonic() - began:4.0f}s  {title}", flush=True)
    return result == "ok"


try:
    main(prog_name="make nodes ARGS=")
except QueueworkerError as error:
    sys.exit(f"make nodes: {error}")
