"""A node joins under a policy, and is upgraded while a role and its agent are killed in each step."""

import signal
from secrets import token_hex

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.syncs.maintenance.policy.spec import KIND, POLICIES
from queueworker.syncs.maintenance.record import NodeRecord
from tests.faults.faults import end_mortal, fault
from tests.support.agents import Agents
from tests.support.rig import ROLES, until
from tests.support.runtime import BAD_STEPS, GOOD_STEPS, Runtime


@fault
def an_upgrade_is_killed_in_each_step(world, random):
    happened = world.churn.metal.has_happened  # Bad and good versions take turns.
    name, is_bad = f"tin-{token_hex(2)}", happened["upgrades rolled back"] <= happened["upgrades done"]
    runtime, steps = Runtime(world.rig.directory / name), BAD_STEPS if is_bad else GOOD_STEPS
    for file in (*(f"hold-{step}" for step in steps), *["fail-verify-v2"] * is_bad):
        (runtime.folder / file).touch()
    # The file's budgets hold for it too, so the checker counts it with the others.
    spec = {"nodes": f"tin={name}", "requires": "room && zone", "versions": {"runtime": "v2"}}
    head = {"apiVersion": POLICIES.api_version, "kind": KIND, "metadata": {"name": name}}
    world.kube.create(POLICIES, head | {"spec": spec | {"settle": "0", "verifyWithin": "5m"}})
    until(lambda: world.rig.context.view().get(POLICIES, name))
    world.fleet.add_node(name, {"tin": name, "zone": "tin"})
    with Agents(world.rig, world.fleet) as agents:
        agents.start(name, runtime.flag, server=world.proxy.url)
        for step in steps:
            until(lambda step=step: step in runtime.steps(), 180)
            agents.stop(name)
            end_mortal(world, random.choice(ROLES), signal.SIGKILL)
            (runtime.folder / f"hold-{step}").unlink()
            agents.start(name, runtime.flag, server=world.proxy.url)
        [visit] = until(lambda: [v for v in NodeRecord.read(world.fleet.node(name)).visits if v.left], 120)
        agents.stop(name)
    version, changes = "v1" if is_bad else "v2", [step for step in steps if "verify" not in step]
    found = (visit.ended, visit.after["runtime"], runtime.version(), runtime.changes())
    if found != ("rolled back" if is_bad else "done", version, version, changes):
        world.churn.metal.violations.append(f"the upgrade of {name} came to {found}")
    happened[f"upgrades {visit.ended}"] += 1
    world.fleet.delete(name)
    for resource in (POLICIES, NODE_AGENTS):
        world.fleet.delete(name, resource)
