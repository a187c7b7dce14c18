"""Random faults on a churning fleet: `make soak ARGS='--minutes 30 --nodes 500'`."""

import sys
import time
from collections import Counter
from itertools import cycle
from random import Random

import click
import psutil

from queueworker.errors import QueueworkerError
from queueworker.kube.objects import PODS, dig
from tests.faults import upgrades  # noqa: F401  It adds a fault.
from tests.faults.checker import Checker
from tests.faults.churn import MASTERS, Churn, finish_deleted_pods
from tests.faults.faults import FAILOVERS, FAULTS, NEED_THE_RELAY
from tests.faults.slips import SLIPS
from tests.faults.world import BUDGET, World
from tests.support.rig import own_rig, until

CONVERGES_WITHIN = 60
EMPTY_REDIS = (
    "redis_restarts_empty",
    "redis_restarts_from_an_older_file",
    "redis_is_away_for_long",
    "redis_fails_over",
    "flushall_mid_drain",
    "drains_are_interrupted_and_something_crashes",
)


def run(rig, seed, nodes, names, sentinel=False):
    """Apply the named faults in turn, and return what went wrong."""
    random, world = Random(seed), World(rig, sentinel=sentinel)
    world.churn = Churn(world, Random(seed), nodes)
    world.checker = checker = Checker(rig, world.kube, BUDGET)
    world.start()
    world.churn.start()
    started = time.monotonic()
    try:
        for name in names:
            time.sleep(random.uniform(0.5, 3))
            print(f"{time.monotonic() - started:5.0f}s  {name:50} {_memory(world)}", flush=True)
            (FAULTS | SLIPS | FAILOVERS)[name](world, random)
            if sentinel:
                world.replicated.heal()
    finally:
        stopped = time.monotonic()
        world.churn.stop()
    problems = []
    try:
        until(
            lambda: (
                time.sleep(0.25)
                or finish_deleted_pods(world.kube)
                or world.churn.mend_nodes()
                or (
                    not any(checker.unconverged())
                    and not any(host.sentinel.exists() for host in world.churn.agents.all.values())
                )
            ),
            stopped + CONVERGES_WITHIN - time.monotonic(),
        )
        print(f"Converged {time.monotonic() - stopped:.0f}s after the last fault.")
        until(
            lambda: not rig.status()["problems"] and not rig.status()["failing"],
            stopped + CONVERGES_WITHIN - time.monotonic(),
        )
        problems += [f"after converging: {write}" for write in rig.resync()]
    except QueueworkerError:
        problems += [f"not at rest in time: {rig.status()}", rig.cli("rollout")]
        for name in checker.nodes.now_in("in-maintenance"):  # The cause is most often on one of these.
            problems += [rig.cli("explain", name), rig.cli("journal", name), str(world.fleet.node(name))]
            problems += map(str, world.kube.items(PODS, fieldSelector=f"spec.nodeName={name}"))
        problems += checker.unconverged()
    roles = [*world.mortals.values(), *world.survivors.values()]
    problems += [f"{role.log.name} exited" for role in roles if role.poll() is not None]
    until(rig.has_saved_its_history)
    for process in (world.mortals["write"], world.survivors["write"]):  # Each saves the rows that it holds.
        process.terminate()
        process.wait()
    book = rig.context.books["visits"]
    visits = [row for part in book.parts() for row in book.open(part)[1]]
    problems += checker.misremembered(visits)
    hosts = list(world.churn.agents.all.values())
    problems += checker.repeated_commands(hosts)
    done = Counter(
        f"{e['verb']} {dig(e, 'objectRef', 'subresource') or dig(e, 'objectRef', 'resource')}"
        for e in rig.audit()
    )
    print(
        f"{sum(len(era.nodes.events) for era in checker.eras)} Node versions,",
        f"{sum(len(era.by_hand) for era in checker.eras)} of them by hand,",
        f"{done['create eviction']} evictions,",
        f"{sum(host.reboot_count for host in hosts)} reboots,",
        *(f"{count} {what}," for what, count in world.churn.metal.has_happened.items()),
        f"{len(visits)} visits in the history,",
        f"{sum(row['node'] in MASTERS for row in visits)} of them of masters,",
        f"{len(world.churn.acknowledged)} acknowledged writes, at most {checker.peak()} nodes out.",
    )
    problems += ["nothing happened, so nothing was shown"] * (
        not (done["create eviction"] and world.churn.acknowledged)
    )
    return problems + world.churn.metal.violations + checker.violations(world.churn.acknowledged)


def _memory(world):
    processes = world.survivors | {"redis": world.rig.redis_process}
    return "  ".join(
        f"{name} {psutil.Process(p.pid).memory_info().rss >> 20} MiB" for name, p in processes.items()
    )


def _rounds(seed, minutes, faults):
    """Every fault once per round, in a new order each time.

    In the last quarter Redis keeps its data, so that its memory has time to level off.
    """
    random, deadline = Random(seed), time.monotonic() + minutes * 60
    while True:
        for name in random.sample(sorted(faults), len(faults)):
            if time.monotonic() > deadline:
                return
            if name not in EMPTY_REDIS or deadline - time.monotonic() > minutes * 15:
                yield name


def _with_failovers(seed, names):
    """Every other fault is a failover, so that even a short run has each kind."""
    failovers = cycle(Random(seed).sample(sorted(FAILOVERS), len(FAILOVERS)))
    for name in names:
        if name not in NEED_THE_RELAY:
            yield from (next(failovers), name)


@click.command()
@click.option("--minutes", default=5.0, show_default=True)
@click.option("--nodes", default=100, show_default=True)
@click.option("--seed", type=int, default=lambda: Random().randrange(10**6))
@click.option("--slips", is_flag=True, help="Apply only people's slips.")
@click.option("--sentinel", is_flag=True, help="Put Redis behind Sentinel, and add failovers.")
def main(minutes, nodes, seed, slips, sentinel):
    flags = " --slips" * slips + " --sentinel" * sentinel
    replay = f"make soak ARGS='--minutes {minutes:g} --nodes {nodes} --seed {seed}{flags}'"
    print(replay, flush=True)
    with own_rig() as rig:
        try:
            names = _rounds(seed, minutes, SLIPS if slips else FAULTS | SLIPS)
            problems = run(rig, seed, nodes, _with_failovers(seed, names) if sentinel else names, sentinel)
        except Exception as error:
            problems = [repr(error)]
            raise
        finally:
            for process in rig.processes if problems else ():
                print(f"--- {process.log.name}", *process.log.read_text().splitlines()[-8:], sep="\n")
    print(*problems[:20], f"{len(problems)} violations. The same faults again: {replay}", sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
