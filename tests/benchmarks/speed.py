"""queueworker beside client-go and kopf: `make bench`. docs/reference/performance.md has the method."""

import sys

import click

from queueworker.kube.objects import NODES
from tests.benchmarks.latency import after_a_heartbeat, with_a_distant_redis
from tests.benchmarks.peers import same_work
from tests.benchmarks.results import report
from tests.benchmarks.scaling import admissions, machine_links, realistic_profile, redis_keeps_losing_its_data
from tests.benchmarks.stage import add_realistic_node, compile_sources, in_parallel, name
from tests.support.rig import own_rig


@click.command()
@click.option("--nodes", default=5000, show_default=True)
@click.option("--runs", default=3, show_default=True, help="Of the comparison with the peers.")
@click.option("--peers-only", is_flag=True, help="Leave out the measures of scaling, which run once.")
def main(nodes, runs, peers_only):
    compile_sources()
    small, links = nodes // 10, nodes // 5
    with own_rig(audit_policy=None) as rig:
        in_parallel(lambda number: add_realistic_node(rig.fleet, number), range(small))
        if not peers_only:
            admissions(rig, small)
            realistic_profile(rig, small, then_idle=False)
        in_parallel(lambda number: add_realistic_node(rig.fleet, number), range(small, nodes))
        print(f"  a Node is {len(rig.kube.probe(NODES.path(name(nodes - 1))))} bytes", file=sys.stderr)
        try:
            for _ in range(runs):
                same_work(rig, nodes)
            if not peers_only:
                with_a_distant_redis(rig, nodes)
                after_a_heartbeat(rig, nodes)
                admissions(rig, nodes)
                realistic_profile(rig, nodes, then_idle=True)
                redis_keeps_losing_its_data(rig)
                machine_links(rig, links)
        finally:
            report(nodes, links)


if __name__ == "__main__":
    main()
