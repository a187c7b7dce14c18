"""The faults. Each begins, lasts for a while, and ends. `world.churn` runs all the time."""

import signal
import time
from contextlib import contextmanager, suppress

from rq import Queue
from rq.serializers import JSONSerializer

from queueworker.agent.node_agents import NODE_AGENTS, open_order
from queueworker.errors import QueueworkerError
from queueworker.kube.objects import CRDS, name_of
from queueworker.sandbox.fleet import MACHINES
from queueworker.sandbox.processes import free_port
from queueworker.sandbox.servers import RedisServer
from tests.faults.metal import METAL
from tests.faults.world import BINDINGS
from tests.support.rig import ROLES, until

FAULTS = {}


def fault(function):
    FAULTS[function.__name__] = function
    return function


@contextmanager
def frozen(*processes):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def at_best(condition, seconds=5):
    """Aim a fault at a moment. If that does not come, the fault strikes anyway."""
    with suppress(QueueworkerError):
        return until(condition, seconds)


def in_maintenance(world):
    return at_best(lambda: world.checker.nodes.now_in("in-maintenance"))


def end_mortal(world, role, number):
    if role != "work" and world.leader(role) is world.survivors[role]:
        with frozen(world.survivors[role]):
            until(lambda: (world.rig.member(world.mortals[role]) or {}).get("leading"))
    if number == signal.SIGTERM:
        world.rig.cli("requeue", "--all", env={"KUBECONFIG": str(world.rig.cluster.kubeconfig)})
    world.mortals[role].send_signal(number)
    assert world.mortals[role].wait(30) == (0 if number == signal.SIGTERM else -number)
    world.mortals[role] = world.spawn(role)


for _role in ROLES:
    FAULTS[f"kill_{_role}"] = lambda world, _, role=_role: end_mortal(world, role, signal.SIGKILL)


@fault
def sigterm_with_a_backlog(world, random):
    end_mortal(world, random.choice(ROLES), signal.SIGTERM)


@fault
def die_between_pop_and_start(world, random):
    """What such a death leaves: a job taken off the list, and never heard of again."""
    queue = f"rq:queue:{random.choice(['sync', 'node-writes'])}"
    world.rig.redis.blmove(queue, f"{queue}:intermediate", 3)


@fault
def freeze_a_worker_past_its_lease(world, _):
    held = world.proxy.on("POST .*/eviction|PATCH .*/machines/", hold=True, times=1)
    with frozen(world.mortals["work"]):
        at_best(lambda: held.hits)
    with frozen(world.survivors["work"]):
        time.sleep(13)
    world.proxy.heal()


@fault
def freeze_the_writer_between_admitting_and_patching(world, _):
    writer = world.leader("write")
    waiting = at_best(lambda: world.checker.nodes.now_in("maintenance-required")) or [world.churn.names[0]]
    held = world.proxy.on(f"PATCH /api/v1/nodes/({'|'.join(waiting)})$", hold=True, times=1)
    at_best(lambda: held.hits)
    with frozen(writer):
        time.sleep(20)
        world.proxy.heal()


@fault
def replace_a_node_mid_maintenance_unwatched(world, _):
    names = [name for name in in_maintenance(world) or () if name in world.churn.names] or world.churn.names
    with frozen(world.mortals["watch"], world.survivors["watch"]), suppress(QueueworkerError):
        world.churn.replace(names[0])
        time.sleep(3)


def restart_redis(rig, away=0):
    rig.redis_process.kill()
    rig.redis_process.wait()
    time.sleep(away)
    rig.redis_process = rig.enter_context(rig.redis_server.running())
    (rig.redis_server.directory / "dump.rdb").unlink(missing_ok=True)


@fault
def redis_restarts_empty(world, _):
    restart_redis(world.rig)


@fault
def redis_restarts_from_an_older_file(world, _):
    at_best(lambda: world.rig.redis.zcard("qw:commands"))
    world.rig.redis.save()
    time.sleep(3)
    restart_redis(world.rig)


@fault
def redis_is_away_for_long(world, _):
    restart_redis(world.rig, away=20)


@fault
def flushall_mid_drain(world, _):
    in_maintenance(world)
    world.rig.redis.flushall()


@fault
def redis_is_out_of_memory(world, _):
    world.rig.redis.config_set("maxmemory", 1)
    time.sleep(4)
    world.rig.redis.config_set("maxmemory", 0)


@fault
def redis_fails_over(world, _):
    """The old primary stays up, read-only, with every connection still open."""
    rig, old = world.rig, world.rig.redis_process
    server = RedisServer(rig.directory, password=rig.redis_server.password)
    rig.redis.replicaof("127.0.0.1", free_port())
    time.sleep(2)
    rig.redis_server, rig.redis_process = server, rig.enter_context(server.running())
    world.relay.target = server.port
    rig.redis.connection_pool.disconnect(inuse_connections=False)
    until(lambda: len(rig.status()["roles"]) == 6)
    old.kill()


@fault
def redis_replies_are_lost(world, _):
    world.relay.replies_to_lose = 12
    at_best(lambda: world.relay.replies_to_lose <= 0)


def the_primary_is_killed(world, _):
    in_maintenance(world)
    world.replicated.kill_primary()
    world.replicated.await_failover()


def the_primary_freezes(world, _):
    """It wakes up after the failover, and takes itself for the primary still."""
    with frozen(world.rig.redis_process):
        world.replicated.await_failover()
    time.sleep(3)


def a_demoted_primary_runs_on(world, _):
    in_maintenance(world)
    with world.replicated.demoted():
        time.sleep(5)


FAILOVERS = {
    each.__name__: each for each in (the_primary_is_killed, the_primary_freezes, a_demoted_primary_runs_on)
}
NEED_THE_RELAY = ("redis_fails_over", "redis_replies_are_lost")  # Sentinel leads the roles past it.


@fault
def jobs_that_are_malformed_or_foreign(world, random):
    queue = Queue(
        random.choice(["sync", "node-writes"]), world.rig.context.rq_redis, serializer=JSONSerializer
    )
    queue.enqueue("os._exit", 1, failure_ttl=60)
    world.rig.redis.hset("rq:job:garbled", mapping={"data": "?", "created_at": "yesterday"})
    world.rig.redis.rpush(queue.key, "garbled", "missing", b"\xff")


@fault
def apiserver_restarts(world, _):
    world.rig.cluster.restart_apiserver()


def misbehave(seconds, pattern, **rule):
    def run(world, _):
        world.proxy.on(pattern, **rule)
        time.sleep(seconds)
        world.proxy.heal()

    return run


FAULTS["sustained_429"] = misbehave(6, "", status=429, retry_after=2)
FAULTS["server_errors"] = misbehave(4, "", status=503)
FAULTS["patches_lose_their_replies"] = misbehave(3, "^(PATCH|PUT|POST)", lose_reply=True, times=15)
FAULTS["connections_drop_without_a_reset"] = misbehave(7, "", hold=True, status=502, times=4)


@fault
def watch_and_list_expire(world, _):
    world.proxy.on(r"nodes\?watch", status=410, times=1)
    mid_list = world.proxy.on(r"nodes\?.*continue", status=410, times=1)
    at_best(lambda: mid_list.hits, 12)
    world.proxy.heal()


@fault
def watches_go_silent(world, _):
    """Watchers and agents must notice by themselves."""
    world.proxy.silence_watches()
    time.sleep(3)


@fault
def a_token_is_rotated(world, random):
    world.rotate_token(random.choice(ROLES))


@fault
def a_permission_is_revoked(world, random):
    world.fleet.delete(role := random.choice(ROLES), BINDINGS)
    time.sleep(5)
    world.grant(role)


@fault
def the_machine_crd_is_reinstalled(world, _):
    name = name_of(world.kube.request("DELETE", CRDS.path(str(MACHINES))))
    until(lambda: not world.kube.get(CRDS, name))
    world.churn.add_machines()


@fault
def the_notifier_hangs(world, _):
    working, world.endpoint.reply = world.endpoint.reply, lambda _: None
    time.sleep(4)
    world.endpoint.reply = working


@fault
def agents_are_killed(world, random):
    agents = world.churn.agents
    for name, host in agents.all.items():
        host.sentinel.touch()
        time.sleep(random.uniform(0, 0.5))
        agents.stop(name)
        order = agents.status(name, "order") or {}
        if order.get("state") == "Started" and order["bootID"] == host.boot_id.read_text().strip():
            # It may never have run, so a person resets the host.
            host.boot_id.write_text(f"reset-{order['id']}")
        agents.start(name, server=world.proxy.url)


@contextmanager
def an_order_about_to_start(world, random):
    """An agent is frozen until its order stands, and wakes as the block ends."""
    agents, name = world.churn.agents, random.choice(METAL)
    agents.all[name].sentinel.touch()
    at_best(lambda: agents.status(name, "rebootRequired"))
    with frozen(agents.processes[name]):
        at_best(lambda: open_order(world.kube.get(NODE_AGENTS, name) or {}), 10)
        yield


@fault
def a_pause_races_an_order(world, random):
    direct = {"KUBECONFIG": str(world.rig.cluster.kubeconfig)}
    with an_order_about_to_start(world, random):
        pausing = world.rig.spawn("pause", env=direct)  # The agent may wake before the command returns.
        time.sleep(random.uniform(0, 2))
    assert pausing.wait() == 0, pausing.log.read_text()
    time.sleep(1)
    world.rig.cli("resume", env=direct)


@fault
def a_role_dies_while_an_agent_is_late(world, random):
    with an_order_about_to_start(world, random):
        end_mortal(world, random.choice(ROLES), signal.SIGKILL)


@fault
def a_node_comes_back_broken(world, random):
    world.churn.metal.doom(random.choice(METAL), "broken")


@fault
def a_node_never_comes_back(world, random):
    world.churn.metal.doom(random.choice(METAL), "lost")
