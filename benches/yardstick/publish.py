#!/usr/bin/env python3
"""Turns a run's results into a Markdown table, which it prints, and an SVG chart."""

import argparse
from pathlib import Path

import report
from engines import OURS, PEERS
from results import Results
from suite import SIZES

COLOURS = dict(zip(SIZES, ["#56b4e9", "#0072b2", "#002f4b"], strict=True))
LOSS_COLOUR = "#d55e00"


def table(results: Results) -> list[str]:
    ours = results.timed(OURS)
    titles = [f"{OURS[engine].title}, µs" for engine in ours]
    lines = [
        ["Case", "Fastest peer", "Peer, µs", *titles, "Speed-up", "Share of the limit"],
        ["---", "---", *["---:"] * (len(ours) + 2), "---"],
    ]
    for name, row in results.rows.items():
        peer = row.fastest(PEERS) or ""
        times = [report.microseconds(row, engine) for engine in [peer, *ours]]
        title = PEERS[peer].title if peer else "-"
        lines.append([name, title, *times, report.speedup(row), report.share_of_limit(results, name)])
    return [f"| {' | '.join(cells)} |" for cells in lines]


def draw_chart(results: Results, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    workloads = list(dict.fromkeys(name.split("/")[0] for name in results.rows))
    figure = Figure(figsize=(8, 1.2 + 0.48 * len(workloads)), layout="constrained")
    axes = figure.subplots()
    for name, row in results.rows.items():
        workload, size = name.split("/")
        ours = row.fastest(OURS)
        if ours and (speedup := row.speedup(ours)):
            place = workloads.index(workload) + 0.28 * (SIZES.index(size) - 1)
            bar = axes.barh(place, speedup - 1, 0.26, left=1, color=COLOURS[size], label=size)
            axes.bar_label(
                bar, [f"{speedup:.2f}"], padding=2, size=7, color=LOSS_COLOUR if speedup < 1 else "black"
            )
    bars, sizes = axes.get_legend_handles_labels()
    legend = dict(zip(sizes, bars, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=len(SIZES), frameon=False)
    axes.set_xscale("log", base=2)
    axes.set_xlim(axes.dataLim.x0 / 1.25, axes.dataLim.x1 * 1.25)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Tarry's speed over the fastest peer's. Left of the line is a loss.")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(workloads)), workloads)
    axes.set_ylim(len(workloads) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tarry"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what run.py wrote with --json")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    results = Results.load(options.results)
    notes = [*report.scores(results), *report.first_results(results), *report.conditions(results)]
    print(*(f"- {note}" for note in [*notes, f"Command: `{results.command}`"]), "", *table(results), sep="\n")
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
