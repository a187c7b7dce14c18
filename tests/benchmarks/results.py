"""What was measured, as medians and ratios."""

import sys
from collections import defaultdict
from statistics import median

results = defaultdict(list)


def record(measure, value):
    results[measure].append(value)
    print(f"  {measure}: {value:.3g}", file=sys.stderr, flush=True)


def report(nodes, links):
    medians = {measure: median(values) for measure, values in results.items()}
    print("| Measure | Median | Runs |\n|---|---|---|")
    for measure, values in results.items():
        print(f"| {measure} | {medians[measure]:.4g} | {', '.join(f'{value:.3g}' for value in values)} |")
    ratios = [
        *((this, "serial floor, s") for this in ("ours: converged, s", "our writer alone, s")),
        *(("ours with inFlight 8: converged, s", f"{peer}: converged, s") for peer in ("kopf", "Go")),
        *((f"ours: {measure}", f"Go: {measure}") for measure in ("event to write, ms", "memory, MiB")),
        ("ours: CPU per heartbeat, ms", "kopf: CPU per heartbeat, ms"),
        *(
            (f"all due, {nodes} nodes: {m}", f"all due, {nodes // 10} nodes: {m}")
            for m in ("CPU, s", "Redis commands")
        ),
        (f"{links} links, 1 workers, s", f"{links} links, 8 workers, s"),
    ]
    print("\n| This | Over this | Ratio |\n|---|---|---|")
    for this, that in ratios:
        if this in medians and that in medians:
            print(f"| {this} | {that} | {medians[this] / medians[that]:.2f} |")
