-- How the threads of a CUDA C kernel work together, which must be alike on every back end.
local support = require "spec.support.backends"
local cuda_c = require "spec.support.cuda_c"
local bit = require "bit"

local tabulate, floor = cuda_c.tabulate, math.floor

support.describe("the threads of a CUDA C kernel", function(device)
  local function run(source, launch)
    return cuda_c.run(device, source, launch)
  end

  it("each run once in a grid of three dimensions, with or without a barrier", function()
    local out = run([[
      __global__ void k(double *out) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        if (block % 2) __syncthreads();
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
        out[i] += i + 1;
      }]], { grid = { 3, 4, 5 }, block = { 5, 3, 7 }, count = 6300 })
    assert.same(tabulate(6300, function(i) return i + 1 end), out)
  end)

  it("share static memory within a block of 1024, and not between blocks", function()
    local out = run([[
      __global__ void __launch_bounds__(1024) k(double *out) {
        __shared__ int sums[1024];
        sums[threadIdx.x] = threadIdx.x + blockIdx.x;
        for (int step = 512; step > 0; step /= 2) {
          __syncthreads();
          if (threadIdx.x < step) sums[threadIdx.x] += sums[threadIdx.x + step];
        }
        if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
      }]], { grid = 40, block = 1024, count = 40 })
    assert.same(tabulate(40, function(b) return 1023 * 512 + 1024 * b end), out)
  end)

  it("see one dynamic shared buffer under any name and type", function()
    local out = run([[
      struct pair { int low, high; };
      namespace tools { extern __shared__ pair pairs[]; }
      template <class T> __device__ T *buffer() {
        extern __shared__ __align__(16) unsigned char bytes[];
        return reinterpret_cast<T *>(bytes);
      }
      __global__ void k(double *out) {
        extern __shared__ int numbers[];
        static __shared__ int apart[64];
        int t = threadIdx.x;
        numbers[2 * t] = t;
        buffer<int>()[2 * t + 1] = 100 * t;
        apart[t] = 7;
        __syncthreads();
        out[t] = tools::pairs[63 - t].low + tools::pairs[63 - t].high + apart[63 - t];
      }]], { block = 64, shared = 512 })
    assert.same(tabulate(64, function(t) return 101 * (63 - t) + 7 end), out)
  end)

  it("pass a barrier that others have ended before", function()
    local out = run([[
      __global__ void k(double *out) {
        __shared__ int seen[96];
        int t = threadIdx.x;
        if (t < 5 || t >= 70) return;
        seen[t] = t;
        __syncthreads();
        if (t >= 40) return;
        __syncthreads();
        out[t] = seen[74 - t];
      }]], { block = 96 })
    assert.same(tabulate(96, function(t) return t >= 5 and t < 40 and 74 - t or 0 end), out)
  end)

  it("keep large local arrays across a barrier", function()
    local out = run([[
      __global__ void k(double *out) {
        volatile int mine[4096];
        for (int i = 0; i < 4096; i++) mine[i] = threadIdx.x;
        __syncthreads();
        for (int i = 0; i < 4096; i++) out[threadIdx.x] += mine[i];
      }]], { block = 64 })
    assert.same(tabulate(64, function(t) return 4096 * t end), out)
  end)

  it("vote, shuffle, match and reduce", function()
    local function lane(t) return t % 32 end
    assert.same(cuda_c.evaluate(device, {
      { "__syncthreads_count(t % 3 == 0)", 22 },
      { "!!__syncthreads_and(t < 64) + 2 * !!__syncthreads_and(t != 40)", 1 },
      { "!!__syncthreads_or(t == 40) + 2 * !!__syncthreads_or(t < 0)", 1 },
      { "__shfl_sync(~0u, t, 3)", function(t) return t - lane(t) + 3 end },
      { "__shfl_sync(~0u, t + 0.5, 9, 8)", function(t) return t - t % 8 + 1.5 end },
      { "__shfl_up_sync(~0u, t, 2, 16)", function(t) return t % 16 >= 2 and t - 2 or t end },
      { "__shfl_down_sync(~0u, 1.f * t, 5)", function(t) return lane(t) < 27 and t + 5 or t end },
      { "__shfl_xor_sync(~0u, 1LL * t << 40, 7)", function(t) return bit.bxor(t, 7) * 2 ^ 40 end },
      { "__ballot_sync(~0u, t % 2)", 0xaaaaaaaa },
      { "__any_sync(~0u, t == 33)", function(t) return floor(t / 32) end },
      { "__all_sync(~0u, t != 33)", function(t) return 1 - floor(t / 32) end },
      { "__match_any_sync(~0u, t / 8)", function(t) return 255 * 256 ^ floor(lane(t) / 8) end },
      { "__match_all_sync(~0u, t / 48, &same)", function(t) return t < 32 and 2 ^ 32 - 1 or 0 end },
      { "__reduce_add_sync(~0u, t)", function(t) return 496 + 32 * (t - lane(t)) end },
      { "__reduce_min_sync(~0u, -t)", function(t) return lane(t) - t - 31 end },
      { "__reduce_or_sync(~0u, 1u << t % 5)", 31 },
      { "(__syncwarp(), __activemask())", 2 ^ 32 - 1 },
    }, { block = 64, first = "int same;" }))
  end)

  it("exchange within the parts of a divided warp, and in a warp that is not full", function()
    local out = run([[
      __global__ void k(double *out) {
        int t = threadIdx.x, sum = t;
        if (t >= 32) {
          sum = __shfl_sync(0xff, t, 7);
        } else if (t % 2) {
          for (int flip = 2; flip < 32; flip *= 2) sum += __shfl_xor_sync(0xaaaaaaaa, sum, flip);
        } else {
          sum = __popc(__ballot_sync(0x55555555, t < 10));
        }
        __syncthreads();
        out[t] = sum;
      }]], { block = 40 })
    assert.same(tabulate(40, function(t) return t >= 32 and 39 or t % 2 == 1 and 256 or 5 end), out)
  end)

  it("update memory atomically, and the last block sees the others' work", function()
    local out = run([[
      __device__ int sum, least, greatest, locked;
      __device__ unsigned flags, ring, tickets;
      __device__ unsigned long long wide;
      __device__ float single;
      __global__ void k(double *out) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        atomicAdd(out, 0.5), atomicAdd(&single, 1), atomicAdd(&wide, 1ULL << 32);
        atomicMin(&least, -i), atomicMax(&greatest, i), atomicOr(&flags, 1u << i % 20);
        atomicSub(&sum, i), atomicInc(&ring, 999);
        if (threadIdx.x == 0)
          for (int old = 0, seen; (seen = atomicCAS(&locked, old, old + 3)) != old;) old = seen;
        __threadfence();
        __syncthreads();
        if (threadIdx.x == 0 && atomicAdd(&tickets, 1) == gridDim.x - 1) {
          out[1] = atomicExch(&single, 0), out[2] = atomicExch(&wide, 0) >> 32;
          out[3] = atomicExch(&sum, 0), out[4] = atomicExch(&least, 0);
          out[5] = atomicExch(&greatest, 0), out[6] = atomicAnd(&flags, 0);
          out[7] = atomicExch(&ring, 0), out[8] = atomicExch(&locked, 0), tickets = 0;
        }
      }]], { grid = 200, block = 128, count = 9 })
    local n = 25600
    assert.same({ n / 2, n, n, -n * (n - 1) / 2, 1 - n, n - 1, 2 ^ 20 - 1, 600, 600 }, out)
  end)

  it("may wait for a later thread by sleeping", function()
    local out = run([[
      __global__ void k(double *out) {
        __shared__ volatile int message;
        if (threadIdx.x == 0) message = 0;
        __syncthreads();
        if (threadIdx.x == 63) message = 42;
        while (!message) __nanosleep(100);
        long long start = clock64();
        while (clock64() - start < 1000) continue;
        out[threadIdx.x] = message;
      }]], { block = 64 })
    assert.same(tabulate(64, function() return 42 end), out)
  end)

  it("form cooperative groups", function()
    assert.same(cuda_c.evaluate(device, {
      { "(block.sync(), block.thread_rank() + 100 * block.size())",
        function(t) return t + 6400 end },
      { "(cg::sync(tile), tile.thread_rank())", function(t) return t % 8 end },
      { "tile.meta_group_rank() + 10 * tile.meta_group_size()",
        function(t) return floor(t / 8) + 80 end },
      { "tile.shfl(t, 2)", function(t) return t - t % 8 + 2 end },
      { "tile.shfl_down(t, 3)", function(t) return t % 8 < 5 and t + 3 or t end },
      { "tile.shfl_xor(make_double2(0, t), 1).y", function(t) return bit.bxor(t, 1) end },
      { "tile.ballot(t % 8 > 5)", 0xc0 },
      { "cg::reduce(warp, 1.0 * t, cg::plus<double>())",
        function(t) return 496 + 1024 * floor(t / 32) end },
      { "cg::reduce(tile, t, cg::greater<int>())", function(t) return t - t % 8 + 7 end },
      { "cg::inclusive_scan(tile, 2)", function(t) return 2 * (t % 8 + 1) end },
      { "cg::exclusive_scan(warp, 1)", function(t) return t % 32 end },
      { "cg::binary_partition(warp, t % 4 == 0).size()",
        function(t) return t % 4 == 0 and 8 or 24 end },
      { "rank_in(block) + 100 * rank_in(cg::tiled_partition(block, 4))",
        function(t) return t + 100 * (t % 4) end },
      { "cg::this_grid().thread_rank()", function(t) return t end },
    }, {
      block = 64,
      before = [[
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <cooperative_groups/scan.h>
        namespace cg = cooperative_groups;
        __device__ int rank_in(cg::thread_group group) {
          group.sync();
          return group.thread_rank();
        }]],
      first = [[
        cg::thread_block block = cg::this_thread_block();
        cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
        auto tile = cg::tiled_partition<8>(block);]],
    }))
  end)
end)
