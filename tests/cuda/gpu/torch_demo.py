"""Times the demo's workloads under torch.compile, in the way that measure.cpp times them under Tarry.

Takes the device as its argument and measure.cpp's "demo" lines on standard input, and prints seconds by name.
"""

import json
import statistics
import sys
import time

import torch

CALLS, TIMINGS = 20, 7


def gelu(x):
    return x * 0.5 * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def layer_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + 1e-5)


WORKLOADS = {
    "bias + GELU": lambda x, bias: gelu(x + bias),
    "residual + layer norm": lambda x, residual, weight, bias: layer_norm(x + residual) * weight + bias,
    "scaled softmax": lambda x: torch.softmax(x * 0.125, -1),
    "blur from four slices": lambda x: (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) * 0.25,
    "nearest of 256 points": lambda a, b: (a - b).square().sum(-1).amin(-1).sqrt(),
    "product + bias + GELU": lambda x, weight, bias: gelu(x @ weight + bias),
}


def seconds_per_call(function, inputs, wait):
    times = []
    for _ in range(TIMINGS + 1):
        start = time.perf_counter()
        for _ in range(CALLS):
            function(*inputs)
        wait()
        times.append((time.perf_counter() - start) / CALLS)
    return statistics.median(times[1:])


def main():
    device = sys.argv[1]
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    torch.set_grad_enabled(False)
    seconds = {}
    for case in json.load(sys.stdin):
        inputs = [torch.rand(shape, device=device) * 2 - 1 for shape in case["shapes"]]
        # The faster of its plain mode and the one that replays a CUDA graph.
        for mode in ["default", "reduce-overhead"] if device == "cuda" else ["default"]:
            torch.compiler.reset()
            compiled = torch.compile(WORKLOADS[case["name"]], mode=mode, dynamic=False, fullgraph=True)
            found = seconds_per_call(compiled, inputs, wait)
            seconds[case["name"]] = min(found, seconds.get(case["name"], found))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
