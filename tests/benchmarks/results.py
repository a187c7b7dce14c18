"""What was measured, as medians and ratios."""

import platform
import sys
import sysconfig
from collections import defaultdict
from operator import truediv
from statistics import median

results = defaultdict(list)


def record(measure, value):
    results[measure].append(value)
    print(f"  {measure}: {value:.3g}", file=sys.stderr, flush=True)


def report(nodes, links):
    built = "with" if "--enable-optimizations" in sysconfig.get_config_var("CONFIG_ARGS") else "without"
    print(f"Python {platform.python_version()}, built {built} --enable-optimizations\n")
    print("| Measure | Median | Runs |\n|---|---|---|")
    for measure, values in results.items():
        print(f"| {measure} | {_cells(values)} |")
    rates = (
        "40 events a second, median",
        "200 events a second, median",
        "200 events a second, 99th percentile",
    )
    against_go = (
        "converged, s",
        "CPU, s",
        "lone event, ms",
        *(f"{rate} ms" for rate in rates),
        "memory, MiB",
    )
    ratios = [
        pair
        for who in ("ours", "bare")
        for pair in (
            (f"{who}: converged, s", "kopf: converged, s"),
            (f"{who}, serial: converged, s", "serial floor, s"),
            *((f"{who}: {measure}", f"Go: {measure}") for measure in against_go),
        )
    ]
    growing = (
        "an admission, {} nodes: Redis commands",
        "an admission, {} nodes: Redis KiB",
        "all due, {} nodes: CPU, s",
    )
    ratios += [
        ("ours: a write after a heartbeat, ms", "ours: a write without one, ms"),
        ("ours: CPU per heartbeat, ms", "kopf: CPU per heartbeat, ms"),
        *((measure.format(nodes), measure.format(nodes // 10)) for measure in growing),
        (f"{links} links, 1 workers, s", f"{links} links, 8 workers, s"),
    ]
    print("\n| This | Over this | Median | Runs |\n|---|---|---|---|")
    for this, that in ratios:
        # The machine's speed drifts, so only figures of the same run are compared.
        if each_run := list(map(truediv, results[this], results[that])):
            print(f"| {this} | {that} | {_cells(each_run)} |")


def _cells(values):
    return f"{median(values):.4g} | {', '.join(f'{value:.3g}' for value in values)}"
