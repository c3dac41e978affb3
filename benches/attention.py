"""Attention with each spelling of a mask, against the same with none, and against PyTorch's."""

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(os.environ.get("TARRY_BUILD") or Path(__file__).parents[1] / "build") / "python"))

import tarry
from tarry import nn

Attend = Callable[[tarry.Tensor, tarry.Tensor, tarry.Tensor], tarry.Tensor]


def written_out(mask: Callable[[tarry.Tensor], tarry.Tensor], guards_nan: bool = False) -> Attend:
    """Attention as a model's author or an exporter writes it."""

    def attend(q: tarry.Tensor, k: tarry.Tensor, v: tarry.Tensor) -> tarry.Tensor:
        weights = nn.softmax(mask(q @ k.mT / math.sqrt(q.shape[-1])))
        return (tarry.where(tarry.isnan(weights), 0, weights) if guards_nan else weights) @ v

    return attend


def spellings(tokens: int) -> dict[str, tuple[Attend, Any]]:
    """Each with the keys that it lets a query see."""
    behind = np.arange(tokens)[:, None] - np.arange(tokens)
    causal, window = behind >= 0, (behind >= 0) & (behind < tokens // 8)
    padding = np.arange(tokens)[None] < tokens // 2

    def additive(seen: Any, fill: float) -> Callable[[tarry.Tensor], tarry.Tensor]:
        mask = tarry.asarray(np.where(seen, 0, fill).astype(np.float32))
        return lambda scores: scores + mask

    def by_positions(scores: tarry.Tensor) -> tarry.Tensor:
        return tarry.where(tarry.arange(tokens) <= tarry.arange(tokens)[:, None], scores, -math.inf)

    def by_tril(scores: tarry.Tensor) -> tarry.Tensor:
        return tarry.where(tarry.tril(tarry.ones((tokens, tokens))) == 0, -1e9, scores)

    def in_window(scores: tarry.Tensor) -> tarry.Tensor:
        distance = tarry.arange(tokens)[:, None] - tarry.arange(tokens)
        return tarry.where((distance >= 0) & (distance < tokens // 8), scores, -math.inf)

    bools = tarry.asarray(causal)
    lowest = float(np.finfo(np.float32).min)
    return {
        "no mask": (nn.attention, None),
        "causal=True": (lambda q, k, v: nn.attention(q, k, v, causal=True), causal),
        "causal, where(j <= i)": (written_out(by_positions), causal),
        "causal, tril and -1e9": (written_out(by_tril), causal),
        "causal, bool data": (lambda q, k, v: nn.attention(q, k, v, mask=bools), causal),
        "causal, adding -inf": (written_out(additive(causal, -math.inf)), causal),
        "causal, adding the lowest, NaN guard": (
            written_out(additive(causal, lowest), guards_nan=True),
            causal,
        ),
        "window of an eighth": (written_out(in_window), window),
        "half padding, adding -10000": (written_out(additive(padding, -10000)), padding),
    }


def median_seconds(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The calls take turns, so that all see the same noise."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=2048)
    parser.add_argument("--heads", type=int, default=8)
    parser.add_argument("--features", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--avx2", action="store_true", help="restrict both libraries to AVX2")
    options = parser.parse_args()
    if options.avx2 and os.environ.get("TARRY_CPU") != "avx2":
        restricted = {"TARRY_CPU": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | restricted)
    import torch

    shape = (3, 1, options.heads, options.tokens, options.features)
    arrays = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    ours, theirs = [tarry.asarray(x) for x in arrays], [torch.from_numpy(x) for x in arrays]
    calls: dict[str, Callable[[], Any]] = {}
    peers: dict[str, Callable[[], Any]] = {}
    for name, (attend, seen) in spellings(options.tokens).items():
        # PyTorch gets its own best spelling of each mask.
        given = {"is_causal": True} if name.startswith("causal") else {}
        given = given if given or seen is None else {"attn_mask": torch.from_numpy(seen)}
        calls[name] = partial(lambda function: function(*ours).numpy(), attend)
        peers[name] = partial(torch.nn.functional.scaled_dot_product_attention, *theirs, **given)
        np.testing.assert_allclose(calls[name](), peers[name](), atol=1e-4, err_msg=name)

    seconds, peer_seconds = median_seconds(calls, options.rounds), median_seconds(peers, options.rounds)
    print(f"{'':38}{'ms':>8}{'of no mask':>12}{'PyTorch ms':>12}{'speed-up':>10}")
    for name, own in seconds.items():
        peer = peer_seconds[name]
        print(
            f"{name:38}{own * 1e3:8.2f}{own / seconds['no mask']:12.0%}{peer * 1e3:12.2f}{peer / own:9.2f}x"
        )


if __name__ == "__main__":
    main()
