"""CuPy and PyTorch on the benchmark's work: `python.py cupy|pytorch JOB...`.

The protocol is that of driver/workers.lua. Root cases are eager, and relaunch cases replay a
captured graph. All work goes to one stream.
"""

import statistics
import sys
import time
from pathlib import Path

NOT_INSTALLED = 77
TINY = 256
WIDTH = 8
RATE = 0.01
STEPS = 8


class CuPy:
    """The shared CUDA C as RawKernels, and CuPy's own element-wise kernels on whole arrays."""

    def __init__(self):
        import cupy

        self.cupy = cupy
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.stream.use()
        source = (Path(__file__).resolve().parent.parent / "kernels.cuh").read_text()
        self.module = cupy.RawModule(code=source)
        self.tiny = cupy.int32(TINY)

    def indices(self, n):
        return self.cupy.arange(n, dtype=self.cupy.float64)

    def wait(self):
        self.stream.synchronize()

    def capture(self, submit):
        self.stream.begin_capture()
        submit()
        graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream)

    def chain(self, x, y, length):
        axpy = self.module.get_function("axpy")
        forward = (self.tiny, self.cupy.float64(RATE), x, y)
        back = (self.tiny, self.cupy.float64(-RATE), y, x)

        def submit():
            for _ in range(length // 2):
                axpy((1,), (TINY,), forward)
                axpy((1,), (TINY,), back)

        return submit

    def blend(self):
        kernel = self.module.get_function("blend")
        tiny = self.tiny

        def submit(left, middle, right, out):
            kernel((1,), (TINY,), (tiny, left, middle, right, out))
            return out

        return submit

    def triad(self, a, b, c):
        kernel = self.cupy.ElementwiseKernel("T b, T c", "T a", "a = b + 3 * c", "triad")
        return lambda: kernel(b, c, a)

    def dot(self, a, b):
        from cupy import cublas

        return lambda: cublas.dot(a, b)

    def steps(self):
        @self.cupy.fuse()
        def fused(value):
            for step in range(1, STEPS + 1):
                value = value * 0.75 + step
            return value

        return fused


class PyTorch:
    """Built-in operators, one kernel each; the stencil's kernel comes from the jiterator."""

    def __init__(self):
        import torch

        if not torch.cuda.is_available():
            raise ImportError("this build of PyTorch has no CUDA")
        self.torch = torch
        self.inference = torch.inference_mode()
        self.inference.__enter__()

    def indices(self, n):
        return self.torch.arange(n, dtype=self.torch.float64, device="cuda")

    def wait(self):
        self.torch.cuda.synchronize()

    def capture(self, submit):
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            submit()
        return graph.replay

    def chain(self, x, y, length):
        def submit():
            for _ in range(length // 2):
                y.add_(x, alpha=RATE)
                x.add_(y, alpha=-RATE)

        return submit

    def blend(self):
        from torch.cuda.jiterator import _create_jit_fn

        kernel = _create_jit_fn(
            "template <typename T> T blend(T left, T middle, T right) {"
            " T sum = left + 2 * middle + 3 * right;"
            " return sum - ::floor(sum * (1.0 / 1000003)) * 1000003; }"
        )
        return lambda left, middle, right, _: kernel(left, middle, right)

    def triad(self, a, b, c):
        return lambda: self.torch.add(b, c, alpha=3, out=a)

    def dot(self, a, b):
        return lambda: self.torch.dot(a, b)


def patterned(library, n, seed):
    return 1 + (library.indices(n) * 37 + seed * 101) % 1009


def checksum(library, data):
    return float(((1 + library.indices(len(data)) % 7) * data * data).sum())


def time_calls(library, job, submit):
    """Median seconds per call of `submit`, and what its last call returned."""
    times = []
    result = None
    repeats = int(job["repeats"])
    for _ in range(int(job["warmups"]) + int(job["runs"])):
        start = time.perf_counter()
        for _ in range(repeats):
            result = submit()
        library.wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[int(job["warmups"]) :]) / repeats, result


def chain_root(library, job, prepare=lambda submit: submit):
    x, y = patterned(library, TINY, 0), patterned(library, TINY, 1)
    length = int(job["length"])
    seconds, _ = time_calls(library, job, prepare(library.chain(x, y, length)))
    return seconds / length, [checksum(library, x), checksum(library, y)]


def chain_relaunch(library, job):
    # The kernel is loaded before the capture, on data of no consequence.
    library.chain(patterned(library, TINY, 0), patterned(library, TINY, 1), 2)()
    return chain_root(library, job, library.capture)


def stencil_root(library, job):
    data = [patterned(library, TINY, seed) for seed in range(2 * WIDTH)]
    blend = library.blend()
    tasks = [
        [step % 2 * WIDTH + (column + offset) % WIDTH for offset in (-1, 0, 1)]
        + [(step + 1) % 2 * WIDTH + column]
        for step in range(int(job["steps"]))
        for column in range(WIDTH)
    ]

    def submit():
        for left, middle, right, out in tasks:
            data[out] = blend(data[left], data[middle], data[right], data[out])

    seconds, _ = time_calls(library, job, submit)
    return seconds / len(tasks), [checksum(library, buffer) for buffer in data]


def triad(library, job):
    n = int(job["n"])
    b, c, a = (patterned(library, n, seed) for seed in range(3))
    seconds, _ = time_calls(library, job, library.triad(a, b, c))
    return seconds / (24 * n / 1e9), [checksum(library, a)]


def dot(library, job):
    n = int(job["n"])
    a, b = patterned(library, n, 0), patterned(library, n, 1)
    seconds, total = time_calls(library, job, library.dot(a, b))
    return seconds / (16 * n / 1e9), [float(total)]


def temps(library, job):
    x = patterned(library, int(job["n"]), 0)
    steps = library.steps()
    seconds, y = time_calls(library, job, lambda: steps(x))
    return seconds, [checksum(library, y)]


WORKLOADS = {f.__name__: f for f in (chain_root, chain_relaunch, stencil_root, triad, dot, temps)}


def parse_jobs(words):
    jobs = []
    for word in words:
        key, equals, value = word.partition("=")
        if equals:
            jobs[-1][key] = value
        else:
            jobs.append({"workload": word})
    return jobs


def main(name, *words):
    try:
        library = {"cupy": CuPy, "pytorch": PyTorch}[name]()
    except ImportError as error:
        print(error, file=sys.stderr)
        return NOT_INSTALLED
    for job in parse_jobs(words):
        seconds, values = WORKLOADS[job["workload"]](library, job)
        print(f"@ time={seconds!r}", *(f"value={value!r}" for value in values), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
