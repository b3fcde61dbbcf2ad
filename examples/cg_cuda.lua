-- The solver of cg.lua with kernels in CUDA C. A graph holds a batch of iterations, and the script
-- replays it until the residual is small.
--
--     luajit examples/cg_cuda.lua [FILE.mtx]
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local System = require "common.system"
local program = require "common.program"

local BATCH, BLOCK = 25, 128

local SOURCE = [=[
  struct State { double goal, rr, rz, alpha, beta, iterations; };

  // The sum over the block, in thread 0.
  __device__ double block_sum(double value) {
    __shared__ double warp_sums[BLOCK / 32];
    for (int distance = 16; distance > 0; distance /= 2)
      value += __shfl_down_sync(0xffffffff, value, distance);
    __syncthreads();
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x == 0)
      for (int warp = 1; warp < BLOCK / 32; warp++) value += warp_sums[warp];
    return value;
  }

  __device__ double total(int count, const double *parts) {
    double sum = 0;
    for (int k = threadIdx.x; k < count; k += BLOCK) sum += parts[k];
    return block_sum(sum);
  }

  // Once this holds, the rest of a batch leaves x alone.
  __device__ bool finished(const State *state) { return !(state->rr > state->goal); }

  __global__ void turn(int n, const State *state, const double *diagonal, const double *r,
                       double *p) {
    for (int i = blockIdx.x * BLOCK + threadIdx.x; i < n; i += gridDim.x * BLOCK)
      p[i] = r[i] / diagonal[i] + state->beta * p[i];
  }

  __global__ void multiply(int n, const int *offsets, const int *indices, const double *values,
                           const double *p, double *q, double *pq_parts) {
    double pq = 0;
    for (int i = blockIdx.x * BLOCK + threadIdx.x; i < n; i += gridDim.x * BLOCK) {
      double sum = 0;
      for (int k = offsets[i]; k < offsets[i + 1]; k++) sum += values[k] * p[indices[k]];
      q[i] = sum;
      pq += p[i] * sum;
    }
    pq = block_sum(pq);
    if (threadIdx.x == 0) pq_parts[blockIdx.x] = pq;
  }

  __global__ void find_alpha(int blocks, const double *pq_parts, State *state) {
    double pq = total(blocks, pq_parts);
    if (threadIdx.x == 0 && !finished(state)) {
      state->alpha = state->rz / pq;
      state->iterations += 1;
    }
  }

  __global__ void advance(int n, const State *state, const double *diagonal, const double *p,
                          const double *q, double *x, double *r, double *rr_parts,
                          double *rz_parts) {
    if (finished(state)) return;
    double rr = 0, rz = 0;
    for (int i = blockIdx.x * BLOCK + threadIdx.x; i < n; i += gridDim.x * BLOCK) {
      x[i] += state->alpha * p[i];
      r[i] -= state->alpha * q[i];
      rr += r[i] * r[i];
      rz += r[i] * r[i] / diagonal[i];
    }
    rr = block_sum(rr);
    rz = block_sum(rz);
    if (threadIdx.x == 0) {
      rr_parts[blockIdx.x] = rr;
      rz_parts[blockIdx.x] = rz;
    }
  }

  __global__ void find_beta(int blocks, const double *rr_parts, const double *rz_parts,
                            State *state) {
    double rr = total(blocks, rr_parts), rz = total(blocks, rz_parts);
    if (threadIdx.x == 0 && !finished(state)) {
      state->beta = rz / state->rz;
      state->rr = rr;
      state->rz = rz;
    }
  }
]=]

local ctx = program.try(mf.context)
local A = System.new(ctx, arg[1])
local n = A.size

local module = mf.module(SOURCE, { defines = { "BLOCK=" .. BLOCK } })
local turn, multiply = module:kernel("turn"), module:kernel("multiply")
local advance = module:kernel("advance")
local find_alpha, find_beta = module:kernel("find_alpha"), module:kernel("find_beta")

local blocks = math.min(math.ceil(n / (4 * BLOCK)), 2048)
local wide, single = { grid = blocks, block = BLOCK }, { grid = 1, block = BLOCK }

local x, p, q = ctx:zeros("f64", n), ctx:zeros("f64", n), ctx:zeros("f64", n)
local r = ctx:data("f64", n):fill(1)
local pq, rr, rz = ctx:data("f64", blocks), ctx:data("f64", blocks), ctx:data("f64", blocks)
local state = ctx:from("f64", { A.goal, n, 1, 0, 0, 0 })

local function step_and_measure()
  ctx:launch(advance, wide, n, state, A.diagonal, p, q, x, r, rr, rz)
  ctx:launch(find_beta, single, blocks, rr, rz, state)
end

local batch = ctx:record(function()
  for _ = 1, BATCH do
    ctx:launch(turn, wide, n, state, A.diagonal, r, p)
    ctx:launch(multiply, wide, n, A.offsets, A.indices, A.values, p, q, pq)
    ctx:launch(find_alpha, single, blocks, pq, state)
    step_and_measure()
  end
end)

-- A step of length zero measures the first residual.
step_and_measure()
ctx:sync()

local started = program.now()
local goal, residual, _, iterations
repeat
  batch:launch()
  goal, residual, _, _, _, iterations = unpack(state:get() --[[@as table]])
  local going = residual > goal and iterations < A.most_iterations
until not going
A:report(x, iterations, program.now() - started)
ctx:finalize()
