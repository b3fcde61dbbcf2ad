"""The whole programs in NVIDIA Warp, replayed from a captured graph: `programs_warp.py JOB...`.

Each yields its forms, and the fastest counts. A plain form has a thread for each index, and a tiled
one a block. In a kernel, `float(0)` and `int(0)` make variables, where a literal is a constant.
"""

import sys

import programs
from programs import NOT_INSTALLED, draw, np, seconds_per_call, serve, uniform

try:
    import warp as wp
except ImportError as error:
    print(error)
    sys.exit(NOT_INSTALLED)

wp.config.quiet, wp.config.enable_backward = True, False
kernel, f64 = wp.kernel(module="unique"), wp.float64
F, F2, F3 = wp.array(dtype=float), wp.array2d(dtype=float), wp.array3d(dtype=float)
D, D2, Ints = wp.array(dtype=f64), wp.array2d(dtype=f64), wp.array(dtype=int)


def random(*description):
    array = uniform(*description)
    return wp.array(array, dtype=wp.dtype_from_numpy(array.dtype))


def power_law(n):
    """The offsets and the indices of peers/matrix.hpp."""
    tails = 4 * (1 - uniform(n, 101, 0, 1, np.float64)) ** (-1 / 1.3)
    lengths = np.minimum(tails, n / 32).astype(np.int32)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    gaps = n // np.repeat(lengths, lengths)
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    indices = places * gaps + draw(0, offsets[-1], 102) % gaps
    return offsets.astype(np.int32), indices.astype(np.int32)


def linear_system(job):
    from scipy import io, sparse

    if "file" in job:
        matrix = sparse.csr_matrix(io.mmread(job["file"]))
    else:
        line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (job["side"],) * 2)
        matrix = sparse.csr_matrix(sparse.kronsum(line, line))
    matrix.eliminate_zeros()
    return matrix


def measure(job, result, submit, steps=lambda: 1, reset=lambda: None):
    with wp.ScopedCapture(force_module_load=False) as capture:
        submit()
    seconds = seconds_per_call(job, lambda: wp.capture_launch(capture.graph), wp.synchronize)
    reset()
    wp.capture_launch(capture.graph)
    return seconds / steps(), result.numpy()


def once(job, function, shape, *arrays, tiled=False, adds=False):
    """One launch, into the last of the arrays."""

    def submit():
        if adds:
            arrays[-1].zero_()
        launch = wp.launch_tiled if tiled else wp.launch
        launch(function, dim=shape, inputs=arrays, block_dim=256)

    return measure(job, arrays[-1], submit)


def back_and_forth(job, function, shape, start):
    a, b = wp.clone(start), wp.clone(start)

    def submit():
        for _ in range(job["steps"] // 2):
            wp.launch(function, shape, [a, b])
            wp.launch(function, shape, [b, a])

    return measure(job, a, submit, lambda: job["steps"], lambda: wp.copy(a, start))


def nbody(job):
    @kernel
    def pull(p: wp.array(dtype=wp.vec4), a: wp.array(dtype=wp.vec3)):
        i = wp.tid()
        me, total = p[i], wp.vec3()
        for j in range(p.shape[0]):
            q = p[j]
            d = wp.vec3(q[0] - me[0], q[1] - me[1], q[2] - me[2])
            inverse = 1.0 / wp.sqrt(wp.dot(d, d) + 0.01)
            total += q[3] * inverse * inverse * inverse * d
        a[i] = total

    p = wp.array(uniform((job["n"], 4), 1, 0, 2), dtype=wp.vec4)
    yield once(job, pull, p.shape, p, wp.empty(p.shape, wp.vec3))


@wp.func
def cnd(d: float):
    k = 1.0 / (1.0 + 0.2316419 * wp.abs(d))
    rest = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
    series = 0.31938153 + k * (-0.356563782 + k * rest)
    tail = 0.39894228 * wp.exp(-0.5 * d * d) * k * series
    return wp.where(d > 0.0, 1.0 - tail, tail)


def scholes(job):
    @kernel
    def price(spot: F, strike: F, years: F, out: F2):
        i = wp.tid()
        s, k, t = spot[i], strike[i], years[i]
        spread = 0.3 * wp.sqrt(t)
        d1 = (wp.log(s / k) + 0.065 * t) / spread
        n1, n2, present = cnd(d1), cnd(d1 - spread), k * wp.exp(-0.02 * t)
        out[0, i] = s * n1 - present * n2
        out[1, i] = present * (1.0 - n2) - s * (1.0 - n1)

    n = job["n"]
    inputs = random(n, 1, 5, 30), random(n, 2, 1, 100), random(n, 3, 0.25, 10)
    yield once(job, price, n, *inputs, wp.empty((2, n)))


def mandel(job):
    @kernel
    def escape(out: wp.array2d(dtype=int)):
        i, j = wp.tid()
        pixel = 3.0 / float(out.shape[0])
        cx, cy = float(j) * pixel - 2.0, float(i) * pixel - 1.5
        x, y, count = float(0), float(0), int(0)
        while count < 256 and x * x + y * y <= 4.0:
            new = x * x - y * y + cx
            y = 2.0 * x * y + cy
            x = new
            count += 1
        out[i, j] = count

    out = wp.empty((job["n"],) * 2, int)
    yield once(job, escape, out.shape, out)


def lbm(job):
    Nine, NineIntegers = wp.types.vector(9, float), wp.types.vector(9, int)
    CX, CY, W = NineIntegers(*programs.CX), NineIntegers(*programs.CY), Nine(*programs.WEIGHTS)

    @kernel
    def step(f: F3, g: F3):
        y, x = wp.tid()
        n, v = f.shape[1], Nine()
        rho, ux, uy = float(0), float(0), float(0)
        for q in range(9):
            v[q] = f[q, (y - CY[q] + n) % n, (x - CX[q] + n) % n]
            rho += v[q]
            ux += float(CX[q]) * v[q]
            uy += float(CY[q]) * v[q]
        ux /= rho
        uy /= rho
        for q in range(9):
            cu = float(CX[q]) * ux + float(CY[q]) * uy
            goal = W[q] * rho * (1.0 + 3.0 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
            g[q, y, x] = v[q] + 1.2 * (goal - v[q])

    n = job["n"]
    yield back_and_forth(job, step, (n, n), random((9, n, n), 1, 0.0625, 0.15625))


def stencil(job):
    @kernel
    def step(u: F3, v: F3):
        a, b, c = wp.tid()
        i, j, k = a + 1, b + 1, c + 1
        around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        around = around + u[i, j, k - 1] + u[i, j, k + 1]
        v[i, j, k] = 0.94 * u[i, j, k] + 0.01 * around

    n = job["n"]
    yield back_and_forth(job, step, (n - 2,) * 3, random((n, n, n), 1, -1, 1))


def softmax(job):
    ROW = job["m"]

    @kernel
    def row(x: F2, y: F2):
        i = wp.tid()
        v = wp.tile_load(x[i], ROW)
        e = wp.tile_map(wp.exp, v - wp.tile_broadcast(wp.tile_max(v), (ROW,)))
        total = wp.tile_sum(e)
        wp.tile_store(y[i], e * (1.0 / total[0]))

    x = random((job["n"], ROW), 1, -4, 5)
    yield once(job, row, [x.shape[0]], x, wp.empty_like(x), tiled=True)


def layernorm(job):
    ROW = job["m"]

    @kernel
    def row(x: F2, gain: F, bias: F, y: F2):
        i = wp.tid()
        v = wp.tile_load(x[i], ROW)
        d = v - wp.tile_broadcast(wp.tile_sum(v) * (1.0 / float(ROW)), (ROW,))
        squares = wp.tile_sum(wp.tile_map(wp.mul, d, d))
        scaled = d * (1.0 / wp.sqrt(squares[0] / float(ROW) + 1e-5))
        gained = wp.tile_map(wp.mul, scaled, wp.tile_load(gain, ROW))
        wp.tile_store(y[i], gained + wp.tile_load(bias, ROW))

    x = random((job["n"], ROW), 1, -4, 5)
    gain, bias = random(ROW, 2, 0.5, 1.5), random(ROW, 3, -1, 1)
    yield once(job, row, [x.shape[0]], x, gain, bias, wp.empty_like(x), tiled=True)


def colsum(job):
    SIDE = job["n"]

    @kernel
    def column(a: F2, out: F):
        j, total = wp.tid(), float(0)
        for i in range(a.shape[0]):
            total += a[i, j]
        out[j] = total

    yield once(job, column, SIDE, random((SIDE, SIDE), 1, 0, 1), wp.empty(SIDE))


def transpose(job):
    SIDE = job["n"]

    @kernel
    def element(a: F2, b: F2):
        i, j = wp.tid()
        b[i, j] = a[j, i]

    @kernel
    def tile(a: F2, b: F2):
        i, j = wp.tid()
        wp.tile_store(
            b, wp.tile_transpose(wp.tile_load(a, (32, 32), (32 * j, 32 * i))), (32 * i, 32 * j)
        )

    a = random((SIDE, SIDE), 1, 0, 1)
    yield once(job, element, a.shape, a, wp.empty_like(a))
    yield once(job, tile, [-(-SIDE // 32)] * 2, a, wp.empty_like(a), tiled=True)


def gemv(job):
    SIDE = job["n"]

    @kernel
    def row(a: F2, x: F, y: F):
        i, total = wp.tid(), float(0)
        for j in range(x.shape[0]):
            total += a[i, j] * x[j]
        y[i] = total

    @kernel
    def tile(a: F2, x: F, y: F):
        i = wp.tid()
        wp.tile_store(
            y, wp.tile_sum(wp.tile_map(wp.mul, wp.tile_load(a[i], SIDE), wp.tile_load(x, SIDE))), i
        )

    arrays = random((SIDE, SIDE), 1, 0, 1), random(SIDE, 2, -1, 1), wp.empty(SIDE)
    yield once(job, row, SIDE, *arrays)
    yield once(job, tile, [SIDE], *arrays, tiled=True)


def matmul(job):
    SIDE = job["n"]

    @kernel
    def element(a: F2, b: F2, c: F2):
        i, j = wp.tid()
        total = float(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total

    a = random((SIDE, SIDE), 1, -1, 1)
    yield once(job, element, a.shape, a, random(a.shape, 2, -1, 1), wp.empty_like(a))


def spmv(job):
    @kernel
    def row(offsets: Ints, indices: Ints, values: F, x: F, y: F):
        i, total = wp.tid(), float(0)
        for k in range(offsets[i], offsets[i + 1]):
            total += values[k] * x[indices[k]]
        y[i] = total

    n = job["n"]
    offsets, indices = (wp.array(part, dtype=int) for part in power_law(n))
    values, x = random(indices.size, 1, 0, 1), random(n, 2, 0, 1)
    yield once(job, row, n, offsets, indices, values, x, wp.empty(n))


def histogram(job):
    @kernel
    def count(x: wp.array(dtype=wp.uint8), bins: Ints):
        wp.atomic_add(bins, int(x[wp.tid()]), 1)

    x = random(job["n"], 1, 0, 256, np.uint8)
    yield once(job, count, x.size, x, wp.empty(256, int), adds=True)


def add_all(job):
    ROW = min(job["n"], 8192)

    @kernel
    def tile(x: F2, total: F):
        wp.tile_atomic_add(total, wp.tile_sum(wp.tile_load(x[wp.tid()], ROW)))

    x = random((job["n"] // ROW, ROW), 1, 0, 1)
    yield once(job, tile, [x.shape[0]], x, wp.empty(1), tiled=True, adds=True)


@wp.func
def accumulate(into: D, at: int, value: f64):
    wp.tile_atomic_add(into, wp.tile_sum(wp.tile(value)), at)


def conjugate(job):
    """Fused by hand. `s` holds p q, r z, r r and the r z before."""
    LIMIT = job["limit"]

    @kernel
    def start(diagonal: D, x: D, r: D, p: D, s: D):
        i = wp.tid()
        x[i] = f64(0)
        r[i] = f64(1)
        p[i] = f64(1) / diagonal[i]
        wp.atomic_add(s, 3, p[i])

    @kernel
    def multiply(offsets: Ints, indices: Ints, values: D, p: D, q: D, s: D):
        i, total = wp.tid(), f64(0)
        if i < p.shape[0]:
            for k in range(offsets[i], offsets[i + 1]):
                total += values[k] * p[indices[k]]
            q[i] = total
            total *= p[i]
        accumulate(s, 0, total)

    @kernel
    def update(diagonal: D, x: D, r: D, p: D, q: D, z: D, s: D):
        i, ri, zi = wp.tid(), f64(0), f64(0)
        if i < p.shape[0]:
            alpha = s[3] / s[0]
            ri = r[i] - alpha * q[i]
            zi = ri / diagonal[i]
            x[i] = x[i] + alpha * p[i]
            r[i] = ri
            z[i] = zi
        accumulate(s, 1, ri * zi)
        accumulate(s, 2, ri * ri)

    @kernel
    def turn(p: D, z: D, s: D):
        i = wp.tid()
        p[i] = z[i] + s[1] / s[3] * p[i]

    @kernel
    def test(s: D, goal: f64, go: Ints, count: Ints):
        count[0] = count[0] + 1
        go[0] = wp.where(s[2] > goal and count[0] < LIMIT, 1, 0)
        s[3] = s[1]
        for k in range(3):
            s[k] = f64(0)

    matrix = linear_system(job)
    A = [
        wp.array(matrix.indptr, dtype=int),
        wp.array(matrix.indices, dtype=int),
        wp.array(matrix.data, dtype=f64),
    ]
    diagonal = wp.array(matrix.diagonal(), dtype=f64)
    x, r, p, q, z = (wp.empty_like(diagonal) for _ in range(5))
    n, s, go, count = x.size, wp.zeros(4, f64), wp.zeros(1, int), wp.zeros(1, int)

    def step():
        wp.launch(multiply, -n // 256 * -256, [*A, p, q, s])
        wp.launch(update, -n // 256 * -256, [diagonal, x, r, p, q, z, s])
        wp.launch(turn, n, [p, z, s])
        wp.launch(test, 1, [s, 1e-16 * n, go, count])

    def solve():
        s.zero_()
        go.fill_(1)
        count.zero_()
        wp.launch(start, n, [diagonal, x, r, p, s])
        wp.capture_while(go, step)

    solve()
    yield measure(job, x, solve, lambda: int(count.numpy()[0]))


def plate(job):
    LIMIT = job["limit"]

    @kernel
    def sweep(u: D2, v: D2, change: D):
        i, j = wp.tid()
        difference = f64(0)
        if i > 0 and j > 0 and i < u.shape[0] - 1 and j < u.shape[1] - 1:
            new = f64(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            difference = wp.abs(new - u[i, j])
            v[i, j] = new
        most = wp.tile_max(wp.tile(difference))
        top = most[0]
        if j % wp.block_dim() == 0:
            wp.atomic_max(change, 0, top)

    @kernel
    def copy_and_test(u: D2, v: D2, change: D, go: Ints, count: Ints):
        i, j = wp.tid()
        u[i + 1, j + 1] = v[i + 1, j + 1]
        if i + j == 0:
            count[0] = count[0] + 1
            go[0] = wp.where(change[0] > f64(1e-12) and count[0] < LIMIT, 1, 0)
            change[0] = f64(0)

    start, u, v = (random((job["n"],) * 2, 1, 0, 1, np.float64) for _ in range(3))
    change, go, count = wp.zeros(1, f64), wp.zeros(1, int), wp.zeros(1, int)

    def step():
        wp.launch(sweep, u.shape, [u, v, change])
        wp.launch(copy_and_test, [n - 2 for n in u.shape], [u, v, change, go, count])

    def solve():
        wp.copy(u, start)
        go.fill_(1)
        count.zero_()
        wp.capture_while(go, step)

    solve()
    yield measure(job, u, solve, lambda: int(count.numpy()[0]))


PROGRAMS = {"sum": add_all} | {
    program.__name__: program
    for group in (
        (nbody, scholes, mandel, lbm, stencil, softmax, layernorm, colsum, transpose),
        (gemv, matmul, spmv, histogram, conjugate, plate),
    )
    for program in group
}

serve(lambda job: min(PROGRAMS[job["workload"]](job), key=lambda form: form[0]))
