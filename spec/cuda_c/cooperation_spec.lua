local support = require "spec.support.backends"
local mf = require "moonflow"

local raises = support.raises

-- Each block adds the value of the next block, which it may read only after the barrier.
local GRID = [[
  #include <cooperative_groups.h>
  __global__ void rotate(int *x, int *total, int step) {
    auto grid = cooperative_groups::this_grid();
    if (!grid.is_valid()) {
      *total = -1;
      return;
    }
    x[blockIdx.x] = step;
    grid.sync();
    if (threadIdx.x == 0) atomicAdd(total, x[(blockIdx.x + 1) % gridDim.x]);
  }]]

local CLUSTER = [[
  #include <cooperative_groups.h>
  __device__ void exchange(int *total) {
    __shared__ int mine;
    auto cluster = cooperative_groups::this_cluster();
    mine = cluster.block_rank() + 1;
    cluster.sync();
    int last = *cluster.map_shared_rank(&mine, cluster.num_blocks() - 1);
    if (threadIdx.x == 0) atomicAdd(total, last);
    cluster.sync();
  }
  __global__ void sized(int *total) { exchange(total); }
  __global__ void __cluster_dims__(4) four(int *total) { exchange(total); }]]

describe("On the CPU", function()
  it("cooperative launches and clusters are unsupported, and their options are checked", function()
    local ctx, kernel = mf.context { device = "cpu" }, mf.kernel "__global__ void k() {}"
    finally(function() ctx:finalize() end)
    local function refused(code, message, option, value)
      raises(code, message, function() ctx:launch(kernel, { grid = 2, [option] = value }) end)
    end
    refused("unsupported", "no cooperative launches", "cooperative", true)
    refused("unsupported", "no thread%-block clusters", "cluster", { 2, 1 })
    refused("invalid_value", "cooperative.*boolean", "cooperative", 1)
    refused("invalid_value", "cluster must be at least 1", "cluster", 0)
    ctx:launch(kernel, { grid = 2, cooperative = false })
  end)
end)

describe("On a GPU", function()
  local ctx, x, total, rotate, clusters

  before_each(function()
    if support.has_gpu then
      ctx = mf.context()
      x, total = ctx:zeros("i32", 2 ^ 16), ctx:scalar "i32"
      rotate = rotate or mf.kernel(GRID)
    end
  end)
  after_each(function() return ctx and ctx:finalize() end)

  --- Gives what `body` adds to the total.
  local function added(body)
    total:fill(0)
    body()
    return total:get()
  end

  local function cooperate(blocks, step, place)
    ctx:launch(rotate, { grid = blocks, block = 256, cooperative = true, place = place }, x, total,
      step)
  end

  local function most_blocks(place)
    return tonumber(raises("invalid_value", "65536 blocks cannot be resident", function()
      cooperate(2 ^ 16, 1, place)
    end):match "at most (%d+)")
  end

  support.gpu_it("a grid synchronises at the root, in automatic graphs and in loops", function()
    assert.equal(12, added(function() cooperate(4, 3) end))
    assert.equal(4 * 300 * 301 / 2, added(function()
      for step = 1, 300 do cooperate(4, step) end
    end))
    assert.equal(8 * 50, added(function() ctx:loop(50, function() cooperate(4, 2) end) end))
    assert.equal(104, added(function()
      ctx:loop_while(function() return total[0] < 100 end, function() cooperate(4, 2) end,
        { max = 50 })
    end))
  end)

  support.gpu_it("the largest grid that the error names does run", function()
    local most = most_blocks()
    assert.equal(most, added(function() cooperate(most, 1) end))
    raises("invalid_value", "resident", function()
      ctx:scope(function() cooperate(most + 1, 1) end)
    end)
  end)

  support.gpu_it("a green context holds a smaller grid", function()
    local green = mf.place.green("cuda", 8)
    local most = most_blocks(green)
    assert.is_true(most < most_blocks())
    assert.equal(4, added(function() cooperate(4, 1, green) end))
    local small = ctx:record(function() cooperate(4, 1) end)
    local large = ctx:record(function() cooperate(most + 1, 1) end)
    assert.equal(4, added(function() small:launch { place = green } end))
    raises("invalid_value", "resident", function() large:launch { place = green } end)
  end)

  support.gpu_it("a cached graph follows each launch's grid, and whether it cooperates", function()
    for _, case in ipairs { { 4, true, 8 }, { 6, true, 12 }, { 6, false, -1 }, { 2, true, 4 } } do
      assert.equal(case[3], added(function()
        ctx:scope(function()
          for _ = 1, 2 do
            ctx:launch(rotate, { grid = case[1], cooperative = case[2] }, x, total, 1)
          end
        end)
      end))
    end
  end)

  if support.has_gpu and mf.devices()[1].capability < 90 then
    it("clusters are unsupported before compute capability 9.0", function()
      raises("unsupported", "clusters", function()
        ctx:launch(rotate, { grid = 2, cluster = 2 }, x, total, 1)
      end)
    end)
    pending "clusters (need compute capability 9.0)"
    return
  end

  local function launch(name, config)
    clusters = clusters or mf.module(CLUSTER)
    ctx:launch(clusters:kernel(name), config, total)
  end

  support.gpu_it("the blocks of a cluster share memory, in graphs and loops too", function()
    local cases = { { 8, 2, 16 }, { 16, 2, 32 }, { { 4, 2 }, { 2, 2 }, 32 }, { 16, 16, 256 } }
    for _, case in ipairs(cases) do
      local function body() launch("sized", { grid = case[1], cluster = case[2] }) end
      assert.equal(case[3], added(body))
      assert.equal(2 * case[3], added(function()
        ctx:scope(function()
          body()
          body()
        end)
      end))
      assert.equal(50 * case[3], added(function() ctx:loop(50, body) end))
    end
  end)

  support.gpu_it("a thread count is rounded up to whole clusters", function()
    assert.equal(4 * 2, added(function() launch("sized", { threads = 3 * 256, cluster = 2 }) end))
    assert.equal(8 * 4, added(function() launch("four", 5 * 256) end))
    assert.equal(4 * 4, added(function() ctx:record(function() launch("four", 1) end):launch() end))
  end)

  support.gpu_it("a cooperative grid may have clusters", function()
    assert.equal(8, added(function()
      ctx:launch(rotate, { grid = 8, cluster = 2, cooperative = true }, x, total, 1)
    end))
  end)

  support.gpu_it("clusters must fit the grid, the kernel and the device", function()
    for message, case in pairs {
      ["6 x 1 x 1 does not divide into clusters of 4"] = { "four", { grid = 6 } },
      ["__cluster_dims__ are 4 x 1 x 1"] = { "four", { grid = 8, cluster = 2 } },
      ["64 such blocks is too large: at most [1-9]"] = { "sized", { grid = 64, cluster = 64 } },
      ["too large"] = { "sized", { grid = 512, cluster = 512 } },
    } do
      raises("invalid_value", message, function() launch(unpack(case)) end)
    end
  end)
end)
