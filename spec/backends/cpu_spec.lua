-- What is the CPU back end's own: its refusals, its failures, its compiler and its hostile order.
local support = require "spec.support.backends"
local cuda_c = require "spec.support.cuda_c"
local programs = require "spec.support.programs"
local mf = require "moonflow"

local function run(before, statements)
  local source = ("%s\n__global__ void k(double *out) { %s }"):format(before, statements)
  return cuda_c.run("cpu", source, { block = 64 })
end

describe("the CPU back end #cpu", function()
  for _, case in ipairs {
    { "inline PTX", "", [[unsigned id; asm volatile("mov.u32 %0, %%laneid;" : "=r"(id));]] },
    { "wmma", "#include <mma.h>", "" },
    { "grid sync", "#include <cooperative_groups.h>", "cooperative_groups::this_grid().sync();" },
    { "textures", "", "*out = tex1Dfetch<float>(cudaTextureObject_t(), 0);" },
  } do
    it("says that it cannot run " .. case[1], function()
      support.raises("compile_error", case[1] .. "[^\n]* cannot run on the CPU back end", function()
        run(case[2], case[3])
      end)
    end)
  end

  it("takes an empty asm statement, and PTX in an inline function that is not called", function()
    local unused = [[__device__ inline void leave() { asm("exit;"); }]]
    assert.equal(1, run(unused, [[asm volatile("" ::: "memory"); *out = 1;]])[1])
  end)

  it("gives the compiler's text with the source's own line", function()
    support.raises("compile_error", ":3:%d+: error: [^\n]*missing", function()
      mf.kernel("\n\n__global__ void k(double *out) { *out = missing; }", { device = "cpu" })
    end)
  end)

  describe("reports once, and goes on, when a kernel", function()
    local ctx, kernel
    setup(function()
      kernel = mf.kernel [[
        __global__ void fragile(int how, int *out) {
          int t = threadIdx.x;
          __syncthreads();
          assert(how != 1 || t != 40);
          if (how == 2) __trap();
          if (how == 3) *out = t / (how - 3);
          if (how == 4 && t % 2) __syncwarp();
          __syncthreads();
          atomicAdd(out, 1);
        }]]
    end)
    before_each(function() ctx = mf.context { device = "cpu" } end)
    after_each(function() ctx:finalize() end)

    for how, case in ipairs {
      { "fails an assertion", "fragile.*thread %(40, 0, 0%).*:4: assertion failed: how != 1" },
      { "traps", "fragile.*trap" },
      { "divides an integer by zero", "division by zero" },
      { "deadlocks", "deadlock" },
    } do
      it(case[1], function()
        local out = ctx:zeros("i32", 1)
        support.raises("device_error", case[2], function()
          ctx:launch(kernel, { grid = 50, block = 64 }, how, out)
          ctx:sync()
        end)
        ctx:launch(kernel, { grid = 50, block = 64 }, 0, out:fill(0))
        assert.same({ 3200 }, out:get())
      end)
    end

    it("fails inside a loop that only it would end", function()
      local out = ctx:scalar("i32")
      support.raises("device_error", "trap", function()
        ctx:loop_until(function() ctx:launch(kernel, 1, 2, out) end, out)
        ctx:sync()
      end)
      assert.equal(5, out:set(5):get())
    end)
  end)

  it("refuses more memory than the machine has", function()
    local ctx = mf.context { device = "cpu" }
    finally(function() ctx:finalize() end)
    support.raises("out_of_memory", nil, function()
      ctx:data("u8", 2 ^ 46):fill(0)
      ctx:sync()
    end)
  end)

  it("gives each device its own __device__ variables", function()
    local count = mf.kernel [[
      __device__ int calls;
      __global__ void count(int *out) { *out = ++calls; }]]
    local seen = {}
    for i, device in ipairs { "cpu:0", "cpu:15", "cpu:0" } do
      local ctx = mf.context { device = device }
      local out = ctx:scalar("i32")
      ctx:launch(count, { grid = 1, block = 1 }, out)
      seen[i] = out:get()
      ctx:finalize()
    end
    assert.same({ 1, 1, 2 }, seen)
  end)

  describe("in a process of its own", function()
    local folder
    before_each(function() folder = programs.new_folder() end)
    after_each(function() programs.remove(folder) end)

    local PRINT = [=[
      local mf = require "moonflow"
      local ctx = mf.context()
      local k = mf.kernel [[__global__ void k(int n) { printf("%d\n", n + threadIdx.x); }]]
      ctx:launch(k, { grid = 1, block = 2 }, 7)
      ctx:finalize()]=]

    local function command(setting, script)
      return { "XDG_CACHE_HOME=" .. folder, setting, "luajit", "-e", script, device = "cpu" }
    end

    it("names the compiler that it cannot find", function()
      local status, _, errors = programs.run(command("CXX=no-such-compiler", PRINT))
      assert.equal(1, status)
      assert.matches("no-such-compiler", errors, nil, true)
    end)

    for _, setting in ipairs { "unset PATH", "PATH=", "CXX=$(command -v c++) PATH=/nowhere" } do
      it("finds the compiler and the linker after " .. setting, function()
        local start = ('lua=$(command -v luajit); export CXX PATH; %s; exec "$lua" -e "$0"')
          :format(setting)
        assert.equal("7\n8\n", (programs.succeed { "XDG_CACHE_HOME=" .. folder, "sh", "-c", start,
          PRINT, device = "cpu" }))
      end)
    end

    -- On ARMv8.0 atomics are such functions. -ftrapv makes an addition one on any processor.
    it("links code that needs a function of libgcc, which in turn needs libc", function()
      local script = [[
        local ctx = require("moonflow").context()
        local x, total = ctx:from("i32", { 1, 2, 3 }), ctx:scalar("i32")
        ctx:reduce(total, "sum", 3, function(i) return x[i] end)
        print(total:get())]]
      assert.equal("6\n", (programs.succeed(command("CXX=c++ -ftrapv -Wl,--as-needed", script))))
    end)

    it("compiles for a host that ignores SIGCHLD, and leaves no file behind", function()
      local ignore = [[
        local ffi = require "ffi"
        ffi.cdef "void *signal(int, intptr_t)"
        ffi.C.signal(17, 1)
        assert(not pcall(require("moonflow").kernel, "__global__ void k() { wrong; }"))]]
      assert.equal("7\n8\n", (programs.succeed(command("TMPDIR=" .. folder, ignore .. PRINT))))
      assert.same({ "moonflow" }, programs.list(folder))
    end)

    -- The host functions are the C library's sem_wait and sem_post, which return 0 as MF_OK is.
    it("runs a C host task while many others block", function()
      local script = [=[
        local ffi = require "ffi"
        ffi.cdef [[
          typedef struct { void *place, *rest[7]; } options;
          int sem_init(void *, int, unsigned), sem_wait(void *), sem_post(void *);
          int mf_context_create(void *, void **), mf_finalize(void *);
          int mf_stream_set(void *, void *, size_t, void **);
          int mf_host_launch(void *, void *, void **, const options *);
          void *mf_root(void *);]]
        local mf = ffi.load(package.searchpath("moonflow", package.cpath))
        local ctx, places, gate = ffi.new "void *[1]", ffi.new "void *[20]", ffi.new "long[8]"
        assert(ffi.C.sem_init(gate, 0, 0) + mf.mf_context_create(nil, ctx) == 0)
        assert(mf.mf_stream_set(ctx[0], nil, 20, places) == 0)
        local function launch(fn, place)
          local payload, options = ffi.new("void *[2]", gate, nil), ffi.new("options", place)
          assert(mf.mf_host_launch(mf.mf_root(ctx[0]), fn, payload, options) == 0)
        end
        for i = 1, 19 do launch(ffi.C.sem_wait, places[i]) end
        for _ = 1, 19 do launch(ffi.C.sem_post, places[0]) end
        print(mf.mf_finalize(ctx[0]))]=]
      local output = programs.succeed { "timeout", "60", "luajit", "-e", script, device = "cpu" }
      assert.equal("0\n", output)
    end)

    it("runs unordered work in an order that MOONFLOW_CPU_SEED decides", function()
      local script = [=[
        local mf = require "moonflow"
        local ctx = mf.context()
        local k = mf.kernel [[__global__ void k(int n, int *out) { printf("%d", *out = n); }]]
        local configs, arguments = {}, {}
        for i = 1, 6 do
          configs[i], arguments[i] = { grid = 1, block = 1 }, { i, ctx:data("i32", 1) }
        end
        ctx:streams(6):launch(k, configs, arguments)
        ctx:finalize()]=]
      local orders, count = {}, 0
      for seed = 1, 6 do
        local seeded = command("MOONFLOW_CPU_SEED=" .. seed, script)
        local order = programs.succeed(seeded)
        assert.equal(6, #order)
        assert.equal(order, (programs.succeed(seeded)))
        count = count + (orders[order] and 0 or 1)
        orders[order] = true
      end
      assert.is_true(count > 2)
    end)

    it("repeats that order however slowly the script runs", function()
      local script = [=[
        local mf = require "moonflow"
        local ctx = mf.context()
        local k = mf.kernel [[__global__ void k(int n, int *out) { printf("%d ", *out = n); }]]
        for i = 1, 40 do
          ctx:launch(k, { grid = 1, block = 1 }, i, ctx:data("i32", 1))
          ctx:flush()
          local start = os.clock()
          repeat until os.clock() - start >= PAUSE
        end
        ctx:finalize()]=]
      local function order(pause)
        return (programs.succeed(command("MOONFLOW_CPU_SEED=3", (script:gsub("PAUSE", pause)))))
      end
      local hurried = order(0)
      assert.equal(40, select(2, hurried:gsub(" ", "")))
      assert.equal(hurried, order(0.002))
    end)

    it("then hands out memory with none of an earlier owner's values", function()
      local script = [=[
        local mf = require "moonflow"
        local peek = mf.kernel [[
          __global__ void peek(unsigned char *fresh) { printf("%d ", fresh[99]); fresh[99] = 7; }]]
        for _ = 1, 20 do
          local ctx = mf.context()
          ctx:launch(peek, { grid = 1, block = 1 }, ctx:data("u8", 4096):write())
          ctx:finalize()
        end]=]
      assert.equal(("165 "):rep(20), (programs.succeed(command("MOONFLOW_CPU_SEED=1", script))))
    end)
  end)
end)
