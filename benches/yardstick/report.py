"""A run's results in words."""

import statistics

from engines import ENGINES, OURS
from results import Results, Row
from suite import SIZES


def microseconds(row: Row, engine: str) -> str:
    if engine not in row.timings:
        return "-"
    return f"{row.timings[engine].time * 1e6:.1f}" if row.is_right(engine) else "wrong"


def speedup(row: Row) -> str:
    ours = row.fastest(OURS)
    return f"{ratio:.2f}x" if ours and (ratio := row.speedup(ours)) else "-"


def share_of_limit(results: Results, name: str) -> str:
    share = results.share_of_limit(name)
    return f"{share[0]:.0%} of {share[1]}" if share else ""


def scores(results: Results) -> list[str]:
    lines = []
    for engine in OURS:
        if ratios := results.speedups(engine):
            by_size = {size: results.speedups(engine, size) for size in SIZES}
            means = [
                f"{size} {statistics.geometric_mean(some):.2f}x" for size, some in by_size.items() if some
            ]
            lines.append(
                f"{OURS[engine].title}: {statistics.geometric_mean(ratios):.2f}x the fastest peer over "
                f"{len(ratios)} cases ({', '.join(means)}), worst {min(ratios):.2f}x."
            )
    return lines


def first_results(results: Results) -> list[str]:
    """ONNX Runtime and eager PyTorch are left out, since their first call compiles nothing."""
    compilers = ["tarry_lazy", "jax_jit"] + ([] if results.warm_peer_cache else ["torch_compile"])
    firsts = {engine: first for engine in compilers if (first := results.median_first_call(engine))}
    times = ", ".join(f"{ENGINES[engine].title} {first * 1e3:.1f} ms" for engine, first in firsts.items())
    if {"tarry_lazy", "jax_jit"} <= firsts.keys():
        times += f", so {firsts['jax_jit'] / firsts['tarry_lazy']:.1f}x as soon as JAX's"
    return [f"First result with an empty cache (median of the small cases): {times}."] if firsts else []


def conditions(results: Results) -> list[str]:
    limits = ": read {read_gb_s} GB/s, copy {copy_gb_s} GB/s, {gflop_s} GFLOP/s" if results.limits else ""
    return [
        f"Hardware: {results.hardware}{limits.format(**results.limits)}.",
        f"Versions: {', '.join(f'{module} {version}' for module, version in results.versions.items())}.",
        *(["The timings come from more than one run."] if results.several_runs else []),
    ]


def print_report(results: Results) -> None:
    engines = results.timed(ENGINES)
    print(f"{'microseconds':32}", *(f"{engine:>13}" for engine in engines), f"{'peer/tarry':>11}")
    for name, row in results.rows.items():
        times = (f"{microseconds(row, engine):>13}" for engine in engines)
        print(f"{name:32}", *times, f"{speedup(row):>11}  {share_of_limit(results, name)}".rstrip())
    print("", *scores(results), *first_results(results), *conditions(results), sep="\n")
