"""The whole programs under torch.compile, replayed from a CUDA graph: `programs_torch.py JOB...`."""

import sys

from programs import CX, CY, NOT_INSTALLED, WEIGHTS, seconds_per_call, serve, uniform

try:
    import torch
    from llama import Llama

    if not torch.cuda.is_available():
        raise ImportError("this build of PyTorch has no CUDA")
except ImportError as error:
    print(error)
    sys.exit(NOT_INSTALLED)


def nbody(p):
    d = [p[None, :, k] - p[:, None, k] for k in range(3)]
    pull = p[None, :, 3] * (1 / torch.sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01)) ** 3
    return torch.stack([(pull * along).sum(1) for along in d], 1)


def cumulative_normal(d):
    k = 1 / (1 + 0.2316419 * torch.abs(d))
    rest = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
    tail = 0.39894228 * torch.exp(-0.5 * d * d) * k * (0.31938153 + k * (-0.356563782 + k * rest))
    return torch.where(d > 0, 1 - tail, tail)


def scholes(s, k, t):
    spread = 0.3 * torch.sqrt(t)
    d1 = (torch.log(s / k) + 0.065 * t) / spread
    n1, n2 = cumulative_normal(d1), cumulative_normal(d1 - spread)
    present = k * torch.exp(-0.02 * t)
    return s * n1 - present * n2, present * (1 - n2) - s * (1 - n1)


def lbm(planes):
    f = [torch.roll(plane, (cy, cx), (0, 1)) for plane, cx, cy in zip(planes.unbind(), CX, CY)]
    rho = sum(f)
    ux = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / rho
    uy = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / rho
    out = []
    for v, cx, cy, weight in zip(f, CX, CY, WEIGHTS):
        cu = cx * ux + cy * uy
        goal = weight * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
        out.append(v + 1.2 * (goal - v))
    return torch.stack(out)


def stencil(u):
    m, lo, hi = slice(1, -1), slice(None, -2), slice(2, None)
    around = u[lo, m, m] + u[hi, m, m] + u[m, lo, m] + u[m, hi, m] + u[m, m, lo] + u[m, m, hi]
    v = u.clone()
    v[m, m, m] = 0.94 * u[m, m, m] + 0.01 * around
    return v


def layernorm(x, gain, bias):
    return torch.nn.functional.layer_norm(x, gain.shape, gain, bias)


def run_language_model(job):
    model, graph = Llama(job["n"], job["products"], "cuda"), torch.cuda.CUDAGraph()
    model.step()
    with torch.cuda.graph(graph):
        state = model.step()

    def generate():
        model.position.zero_()
        for _ in range(job["n"]):
            graph.replay()

    seconds = seconds_per_call(job, generate, torch.cuda.synchronize)
    return seconds / job["n"], state.float().cpu().numpy()


def run(job):
    if job["workload"] == "llm":
        return run_language_model(job)
    n, m, steps = job["n"], job.get("m"), job.get("steps", 1)
    square, rows, line = ((n, n), 0, 1), ((n, m), -4, 5), (n, 0, 1)
    # A function, and the shape and the bounds of each input.
    function, *inputs = {
        "nbody": (nbody, ((n, 4), 0, 2)),
        "scholes": (scholes, (n, 5, 30), (n, 1, 100), (n, 0.25, 10)),
        "lbm": (lbm, ((9, n, n), 0.0625, 0.15625)),
        "stencil": (stencil, ((n, n, n), -1, 1)),
        "softmax": (lambda x: x.softmax(1), rows),
        "layernorm": (layernorm, rows, (m, 0.5, 1.5), (m, -1, 1)),
        "colsum": (lambda a: a.sum(0), square),
        "transpose": (lambda a: a.T.contiguous(), square),
        "gemv": (lambda a, x: a @ x, square, (n, -1, 1)),
        "matmul": (lambda a, b: a @ b, ((n, n), -1, 1), ((n, n), -1, 1)),
        "sum": (lambda x: x.sum(), line),
        "argmax": (lambda x: x.argmax(), line),
    }[job["workload"]]
    arguments = [
        torch.from_numpy(uniform(shape, seed, low, high)).cuda()
        for seed, (shape, low, high) in enumerate(inputs, 1)
    ]
    if job["workload"] == "argmax":
        arguments[0][n * 5 // 7] = 2
    compiled, graph = torch.compile(function, dynamic=False), torch.cuda.CUDAGraph()
    compiled(*arguments)
    with torch.cuda.graph(graph):
        out = compiled(*arguments)
        for _ in range(steps - 1):
            out = compiled(out)
    seconds = seconds_per_call(job, graph.replay, torch.cuda.synchronize)
    return seconds / steps, (torch.stack(out) if isinstance(out, tuple) else out).cpu().numpy()


serve(run)
