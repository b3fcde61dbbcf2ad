local support = require "spec.support.backends"
local dot = require "spec.support.dot"
local programs = require "spec.support.programs"
local mf = require "moonflow"

local raises = support.raises
local ONE = { grid = 1, block = 1 }

local SOURCE = [[
  __device__ int value, other, unused[3] = {7, 8, 9};
  __constant__ float weights[2][2];
  namespace physics { __device__ double mass = 1.5; }
  __device__ int *pointer = &value, *heap;

  __device__ void dawdle(volatile float *busy) { for (int i = 0; i < 20000; i++) *busy += 1; }
  __device__ __noinline__ void store(int v) { value = v; }

  __global__ void put(int v, float *busy) { dawdle(busy); value = v; }
  __global__ void put_by_call(int v, float *busy) { dawdle(busy); store(v); }
  __global__ void put_by_pointer(int v, float *busy) { dawdle(busy); *pointer = v; }
  __global__ void take(int *out) { *out = value; }
  __global__ void bump() { value++; }
  __global__ void bump_other() { other++; }
  __global__ void plain(int *out) { *out = 1; }
  __global__ void weigh(float *out) { *out += weights[0][0] + 10 * weights[1][1]; }
  __global__ void allocate() { heap = (int *)malloc(sizeof(int)); }
  __global__ void put_in_heap(int v, float *busy) { dawdle(busy); *heap = v; }
  __global__ void take_from_heap(int *out) { *out = *heap; }
  __global__ void deallocate() { free(heap); }
  template <int N> __global__ void add_weight() { value += N * weights[1][1]; }]]

local LAST_BLOCK = [[
  __device__ unsigned finished;
  __device__ float partial[16];
  __global__ void sum(const float *x, float *out) {
    float mine = 0;
    for (int i = 0; i < 4096; i++) mine += x[blockIdx.x * 4096 + i];
    partial[blockIdx.x] = mine;
    __threadfence();
    if (atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1)
      for (int i = 0; i < gridDim.x; i++) *out += ((volatile float *)partial)[i];
  }]]

support.describe("A module's variables", function(device)
  local ctx, m

  before_each(function()
    ctx, m = mf.context { device = device }, mf.module(SOURCE, { device = device })
  end)
  after_each(function() ctx:finalize() end)

  local function launch(name, ...) ctx:launch(m:kernel(name), ONE, ...) end

  local function count_edges(body)
    return #dot.parse(ctx:record(body):dot()).edges
  end

  describe("order the kernels", function()
    for _, put in ipairs { "put", "put_by_call", "put_by_pointer" } do
      it("at the root, after " .. put, function()
        local busy, out = ctx:scalar "f32", ctx:scalar "i32"
        for v = 1, 5 do
          launch(put, v, busy)
          launch("take", out)
          assert.equal(v, out:get())
        end
        assert.equal(1, count_edges(function()
          launch(put, 0, busy)
          launch("take", out)
        end))
      end)
    end

    it("that share memory through a pointer in a variable", function()
      local busy, out = ctx:scalar "f32", ctx:scalar "i32"
      launch "allocate"
      launch("put_in_heap", 5, busy)
      launch("take_from_heap", out)
      launch "deallocate"
      assert.equal(5, out:get())
    end)

    it("of a last-block reduction, one by one and as a set", function()
      local sum = mf.kernel(LAST_BLOCK, { device = device })
      local configs, arguments = {}, {}
      for k = 1, 8 do
        configs[k] = { grid = 16, block = 1 }
        arguments[k] = { ctx:data("f32", 16 * 4096):fill(k), ctx:scalar "f32" }
      end
      for k = 1, 8 do
        ctx:launch(sum, configs[k], unpack(arguments[k]))
      end
      ctx:streams(8):launch(sum, configs, arguments)
      for k = 1, 8 do
        assert.equal(2 * k * 16 * 4096, arguments[k][2]:get())
      end
    end)

    it("that share a static local", function()
      local count = mf.kernel "__global__ void k(int *x) { static int calls; *x = ++calls; }"
      assert.equal(1, count_edges(function()
        ctx:launch(count, ONE, ctx:data("i32", 1))
        ctx:launch(count, ONE, ctx:data("i32", 1))
      end))
    end)

    it("only where they share one that may change", function()
      local a, b, c, d = ctx:scalar "f32", ctx:scalar "f32", ctx:scalar "i32", ctx:scalar "i32"
      assert.equal(0, count_edges(function()
        launch "bump"
        launch "bump_other"
        launch("weigh", a)
        launch("weigh", b)
        launch("plain", c)
        launch("plain", d)
      end))
    end)

    it("but not those that read a const table, print or use the math library", function()
      local kernel = mf.kernel [[
        __device__ const float table[3] = {1, 2, 3};
        __global__ void k(float *x) { *x = table[int(*x)] + sinf(*x); if (*x > 9) printf("!"); }]]
      local a, b = ctx:scalar "f32", ctx:scalar "f32"
      assert.equal(0, count_edges(function()
        ctx:launch(kernel, ONE, a)
        ctx:launch(kernel, ONE, b)
      end))
    end)
  end)

  describe("as data", function()
    it("start with their initialisers, whether or not a kernel uses them", function()
      assert.same({ 7, 8, 9 }, m:variable(ctx, "unused", "i32", 3):get())
      assert.equal(1.5, m:variable(ctx, "physics::mass", "f64"):get())
    end)

    it("are set and read in program order with the kernels", function()
      local busy, out = ctx:scalar "f32", ctx:scalar "i32"
      launch("put", 3, busy)
      local value = m:variable(ctx, "value", "i32")
      assert.equal(3, value:get())
      launch("put", 4, busy)
      value:set(10)
      launch "bump"
      launch("take", out)
      value:fill(0)
      assert.same({ 11, 0 }, { out:get(), value:get() })
    end)

    it("reach a graph that was recorded before they were taken", function()
      local out = ctx:scalar "f32"
      local graph = ctx:record(function() launch("weigh", out) end)
      local weights = m:variable(ctx, "weights", "f32", 2, 2)
      weights:set { { 1, 0 }, { 0, 2 } }
      graph:launch()
      weights:view({ 1, 1 }, { 1, 1 }):fill(30)
      graph:launch()
      assert.equal(21 + 301, out:get())
    end)

    it("change between the iterations of a loop, __constant__ ones too", function()
      local weights, out = m:variable(ctx, "weights", "f32", 4), ctx:scalar "f32"
      local value, going = m:variable(ctx, "value", "i32", 1), ctx:scalar("i32", 1)
      ctx:loop_while(going, function()
        launch "bump"
        ctx:parallel_for(1, function() weights[0], going[0] = value[0], 40 - value[0] end)
        launch("weigh", out)
      end, { max = 50 })
      assert.equal(40 * 41 / 2, out:get())
    end)

    it("stay in order when repeated launches become graphs", function()
      local value, out = m:variable(ctx, "value", "i32", 1), ctx:scalar "i32"
      for _ = 1, 500 do
        launch "bump"
        launch("take", out)
        ctx:parallel_for(1, function() value[0] = value[0] + 2 end)
      end
      assert.same({ 1498, { 1500 } }, { out:get(), value:get() })
    end)

    it("are shared with the instances of a template", function()
      local value = m:variable(ctx, "value", "i32"):fill(1)
      m:variable(ctx, "weights", "f32", 4):fill(2)
      launch "add_weight<10>"
      ctx:scope(function()
        launch "bump"
        launch "add_weight<100>"
      end)
      assert.equal(222, value:get())
    end)

    it("are shared with launches on another device", function()
      local value = m:variable(ctx, "value", "i32"):fill(5)
      ctx:launch(m:kernel "bump", { threads = 1, place = mf.place.device "cpu:1" })
      launch "bump"
      assert.equal(7, value:get())
    end)

    it("belong to one module, though another has the same source", function()
      local source = "__constant__ int c; __global__ void k(int *x) { *x = c; }"
      local first, second, out = mf.module(source), mf.module(source), ctx:scalar "i32"
      first:variable(ctx, "c", "i32"):set(1)
      second:variable(ctx, "c", "i32"):set(2)
      ctx:launch(first:kernel "k", ONE, out)
      assert.equal(1, out:get())
    end)

    it("outlive their module, their handles and a context", function()
      local first = mf.context { device = device }
      m:variable(first, "value", "i32"):set(4)
      first:finalize()
      m:variable(ctx, "value", "i32"):free()
      launch "bump"
      m:variable(ctx, "value", "i32"):detach()
      launch "bump"
      local value = m:variable(ctx, "value", "i32")
      m = nil
      collectgarbage()
      ctx:sync()
      assert.equal(6, value:get())
    end)

    it("need a known name, the right size and one type", function()
      raises("invalid_value", "named speed.*physics::mass", function()
        m:variable(ctx, "speed", "f32")
      end)
      raises("invalid_value", "named bump", function() m:variable(ctx, "bump", "u8") end)
      raises("invalid_value", "weights has 16 bytes, but the data has 32", function()
        m:variable(ctx, "weights", "f64", 4)
      end)
      m:variable(ctx, "value", "i32")
      raises("invalid_value", "i32 data already", function() m:variable(ctx, "value", "f32") end)
      raises("invalid_value", "context", function() m:variable("value", "i32") end)
    end)
  end)
end)

describe("The variables of a compiled file", function()
  for _, kind in ipairs { "ptx", "cubin", "fatbin" } do
    support.gpu_it(("are data, and order the kernels of a .%s"):format(kind), function()
      local ctx, folder = mf.context(), programs.new_folder()
      finally(function()
        ctx:finalize()
        programs.remove(folder)
      end)
      local path = folder .. "/variables." .. kind
      programs.succeed { (os.getenv("CUDA_HOME") or "/usr/local/cuda") .. "/bin/nvcc",
        ("-arch=sm_%d"):format(mf.devices()[1].capability), "-" .. kind,
        programs.write(folder .. "/variables.cu", SOURCE), "-o", path }
      local m, busy, out = mf.load_module(path), ctx:scalar "f32", ctx:scalar "i32"
      ctx:launch(m:kernel("put", "int v, float *busy"), ONE, 6, busy)
      ctx:launch(m:kernel("take", "int *out"), ONE, out)
      assert.same({ 6, 6 }, { out:get(), m:variable(ctx, "value", "i32"):get() })
      m:variable(ctx, "weights", "f32", 4):fill(2)
      ctx:launch(m:kernel("weigh", "float *out"), ONE, busy:fill(0))
      assert.equal(22, busy:get())
    end)
  end
end)
