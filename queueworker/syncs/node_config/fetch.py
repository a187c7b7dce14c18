"""The node's half: write the config to start with, and record the start.

It runs with the kubelet's credential and without Redis, so this one Node write bypasses the writer.
"""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile

from queueworker.agent.node_agents import LOCAL
from queueworker.engine.process.context import Context
from queueworker.errors import QueueworkerError
from queueworker.formats.times import utcnow
from queueworker.kube.client import Kube
from queueworker.kube.failures import retrying_conflicts
from queueworker.kube.objects import CONFIG_MAPS, NODES, Obj
from queueworker.kube.patches import annotating
from queueworker.kubelet_config import kubelet, records
from queueworker.kubelet_config.records import Starts, State, count_start

# The Node's own bootID will not do: the kubelet reports it only after this start.
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def fetch(context: Context, node_name: str, file: Path) -> Obj:
    try:
        return retrying_conflicts(lambda: _fetch(context.kube, context.settings.namespace, node_name, file))
    except (QueueworkerError, OSError) as error:
        cause = f"cannot write in {file.parent}: {error.strerror}" if isinstance(error, OSError) else error
        raise QueueworkerError(f"{cause}; {file} was left as it was") from error


def _fetch(kube: Kube, namespace: str, node_name: str, file: Path) -> Obj:
    if not (node := kube.get(NODES, node_name)):
        raise QueueworkerError(f'node "{node_name}" is not registered; check its name')
    state = State.on(node, records.STATE)
    use, starts = None, None
    if state:
        trial = state.trial if state.use == state.current else None
        boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else None
        starts = count_start(Starts.on(node, records.STARTS), trial, utcnow(), boot)
        # The node decides this too, so that it falls back even while the workers are down.
        use = state.last_known_good if trial and starts.is_crash_loop(trial) else state.use
        starts = starts.model_copy(update={"config": use or LOCAL, "by_agent": None})
    saved = kube.get(CONFIG_MAPS, records.checkpoint_id(namespace, use or records.INIT))
    text = records.content_of(saved) if use or saved else kubelet.DEFAULT
    if text is None:
        raise QueueworkerError(f"the checkpoint of config {use or records.INIT} is missing or damaged")
    with NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", suffix=".tmp", delete=False) as new:
        try:
            new.write(text.encode())
            new.flush()
            os.fchmod(new.fileno(), file.stat().st_mode if file.exists() else 0o644)
            os.fsync(new.fileno())
            if starts:
                kube.patch(NODES, node, annotating({records.STARTS: starts.encode()}))
            Path(new.name).replace(file)
        finally:
            Path(new.name).unlink(missing_ok=True)
    return {"node": node_name, "file": str(file), "config": use or ("init" if saved else "default")}
