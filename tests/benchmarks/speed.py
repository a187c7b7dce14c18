"""queueworker beside client-go and kopf, on one sandbox: `make bench`. docs/performance.md has the method."""

import sys

import click

from queueworker.kube.objects import NODES
from tests.benchmarks.peers import cold_start, same_work
from tests.benchmarks.results import report
from tests.benchmarks.scaling import machine_links, realistic_profile
from tests.benchmarks.stage import add_realistic_node, in_parallel, name
from tests.support.rig import own_rig


@click.command()
@click.option("--nodes", default=5000, show_default=True)
@click.option("--runs", default=3, show_default=True, help="Of the comparison with the peers.")
@click.option("--peers-only", is_flag=True, help="Leave out the measures of scaling, which run once.")
def main(nodes, runs, peers_only):
    small, links = nodes // 10, nodes // 5
    with own_rig(audit_policy=None) as rig:
        in_parallel(lambda number: add_realistic_node(rig.fleet, number), range(small))
        if not peers_only:
            cold_start(rig, "Go", small, f"Go as shipped, {small} nodes", throttled=True)
            realistic_profile(rig, small, then_idle=False)
        in_parallel(lambda number: add_realistic_node(rig.fleet, number), range(small, nodes))
        print(f"  a Node is {len(rig.kube.probe(NODES.path(name(nodes - 1))))} bytes", file=sys.stderr)
        try:
            for run in range(runs):
                same_work(rig, nodes)
                if run == 0 and not peers_only:
                    realistic_profile(rig, nodes, then_idle=True)
                    machine_links(rig, links)
        finally:
            report(nodes, links)


if __name__ == "__main__":
    main()
