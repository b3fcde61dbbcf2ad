"""What the Python peers on whole programs share: the inputs, the sketch and the timing.

The functions on numbers are those of inputs.h, and the protocol is that of driver/workers.lua.
"""

import functools
import statistics
import sys
import time

from python import NOT_INSTALLED, parse_jobs

try:
    import numpy as np
except ImportError as error:
    print(error)
    sys.exit(NOT_INSTALLED)

SKETCH_SIZE = 64
SKETCH_CHUNKS = 65536
PIECE = 65536  # of an array, small enough to stay in the cache

# The lattice's directions, and their weights.
CX = [0, 1, 0, -1, 0, 1, -1, -1, 1]
CY = [0, 0, 1, 0, -1, 1, 1, -1, -1]
WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4


def draw(first, end, seed):
    bits = np.arange(first, end, dtype=np.uint32) + np.uint32(seed * 0x9E3779B9 % 2**32)
    bits = (bits ^ bits >> 16) * np.uint32(0x7FEB352D)
    bits = (bits ^ bits >> 15) * np.uint32(0x846CA68B)
    return bits ^ bits >> 16


@functools.lru_cache(maxsize=4)
def uniform(shape, seed, low, high, dtype=np.float32):
    """The caller must not change the array."""
    flat = np.empty(np.prod(shape), dtype)
    for first in range(0, flat.size, PIECE):
        bits = draw(first, min(first + PIECE, flat.size), seed)
        flat[first : first + PIECE] = low + (high - low) * ((bits >> 8) / 2**24)
    return flat.reshape(shape)


def sketch(array):
    flat = np.ravel(array)
    length = -(-flat.size // SKETCH_CHUNKS)
    sums = np.zeros(SKETCH_SIZE)
    for first in range(0, flat.size, SKETCH_SIZE * length):
        part = flat[first : first + SKETCH_SIZE * length]
        signed = np.zeros(SKETCH_SIZE * length)
        signed[: part.size] = part * (1.0 - 2.0 * (draw(first, first + part.size, 0) & 1))
        sums += signed.reshape(SKETCH_SIZE, length).sum(1)
    return sums.tolist()


def seconds_per_call(job, launch, wait):
    def timed(count):
        start = time.perf_counter()
        for _ in range(count):
            launch()
        wait()
        return (time.perf_counter() - start) / count

    timed(1)
    count = int(1 + job["window"] / 1000 / timed(2))
    times = [timed(count) for _ in range(job["warmups"] + job["runs"])]
    return statistics.median(times[job["warmups"] :])


def serve(run):
    """`run` takes a job, and returns the seconds per step and the result."""
    for words in parse_jobs(sys.argv[1:]):
        job = {key: int(value) if value.isdigit() else value for key, value in words.items()}
        seconds, result = run(job)
        print(f"@ time={seconds!r}", *(f"value={value!r}" for value in sketch(result)), flush=True)
