local ffi = require "ffi"
local lfs = require "lfs"
local support = require "spec.support.backends"
local programs = require "spec.support.programs"
local mf = require "moonflow"

local raises = support.raises

local TWO = [[
  __global__ void one(int *x) { *x = 1; }
  __global__ void two(int *x) { *x = 2; }]]

local COUNTER = [[
  __device__ int counter;
  __global__ void bump() { counter++; }
  __global__ void peek(int *x) { *x = counter; }]]

local SCALE = "template <class T> __global__ void scale(T *x, T a) { *x = a / 2; }"

local ONE_THREAD = { grid = 1, block = 1 }

local ctx, folder

local function open(device)
  ctx = mf.context { device = device }
  folder = programs.new_folder()
end

local function close()
  ctx:finalize()
  programs.remove(folder)
end

support.describe("CUDA C", function(device)
  setup(function() open(device) end)
  teardown(close)

  --- What one thread of the kernel leaves in its first parameter.
  local function result(kernel, type, ...)
    local out = ctx:scalar(type or "i32")
    ctx:launch(kernel, ONE_THREAD, out, ...)
    return tonumber(out:get())
  end

  describe("naming", function()
    it("takes the only kernel, or the one named", function()
      assert.equal(7, result(mf.kernel 'extern "C" __global__ void only(int *x) { *x = 7; }'))
      assert.equal(1, result(mf.kernel(TWO, "one")))
      assert.equal(2, result(mf.kernel(TWO, "two")))
    end)

    it("lists the kernels when the name is missing or wrong", function()
      raises("invalid_value", "several.*one, two", function() mf.kernel(TWO) end)
      raises("invalid_value", "named three.*one, two", function() mf.kernel(TWO, "three") end)
      raises("invalid_value", "no __global__", function() mf.kernel(SCALE) end)
    end)

    it("does not take a device function for a kernel", function()
      raises("invalid_value", "named helper", function()
        mf.kernel("__device__ void helper(int *x) { *x = 1; }\n" .. TWO, "helper")
      end)
    end)

    it("refuses a name that is not one expression", function()
      for _, name in ipairs { "", "one; int x", "one\n", "scale<float", "one)", 'a"b' } do
        raises("invalid_value", "not the name", function() mf.kernel(TWO, name) end)
      end
    end)

    it("instantiates a template by its name", function()
      assert.equal(1.5, result(mf.kernel(SCALE, "scale<float>"), "f32", 3))
      assert.equal(1, result(mf.kernel(SCALE, "scale<int>"), "i32", 3))
    end)

    it("finds kernels behind macros and in namespaces", function()
      local module = mf.module [[
        #define KERNEL(name, value) __global__ void name##_kernel(int *x) { *x = value; }
        KERNEL(pasted, 3)
        namespace physics { KERNEL(step, 4) }
        #if 0
        __global__ void absent(int *x) {}
        #endif]]
      assert.equal(3, result(module:kernel "pasted_kernel"))
      assert.equal(4, result(module:kernel "physics::step_kernel"))
      raises("invalid_value", "named absent", function() module:kernel "absent" end)
    end)

    it("is not misled by comments, strings, prototypes and attributes", function()
      assert.equal(5, result(mf.kernel [[
        // __global__ void commented(int *x) {}
        /* __global__ void blocked(int *x) {} */
        static __global__ void real(int *x);
        static __global__ void __launch_bounds__(64) real(int *x) {
          *x = sizeof "__global__ void quoted() {" > 1 ? 5 : 0;
        }]]))
    end)
  end)

  describe("compiling", function()
    it("reports the compiler's text, with the source's line", function()
      local message = raises("compile_error", "mistake", function()
        mf.kernel "\n\n__global__ void k(int *x) { *x = mistake; }"
      end)
      assert.matches("[:(]3[:)]", message)
    end)

    it("takes defines as options and as flags, whatever their names", function()
      local source = "__global__ void k(T *x) { *x = N + P; }"
      assert.equal(5, result(mf.kernel(source, { defines = { "T=int", "N=4", "P" } })))
      assert.equal(9, result(mf.kernel(source, { flags = { "-DT=int", "-D", "N=8", "-DP" } })))
    end)

    it("refuses a malformed define and an unknown flag", function()
      raises("invalid_value", "define", function() mf.module(TWO, { defines = { "A=1\nB" } }) end)
      raises("compile_error", "nonsense", function()
        mf.module(TWO, { flags = { "--nonsense" } })
      end)
    end)

    it("has the standard headers", function()
      assert.equal(1, result(mf.kernel [[
        #include <assert.h>
        #include <cstdint>
        #include <float.h>
        #include <stdio.h>
        __global__ void k(std::int32_t *x) {
          assert(x);
          *x = FLT_MAX < INFINITY && INT_MAX == INT32_MAX && std::sqrt(M_PI) > 1.77;
        }]]))
    end)

    it("has the toolkit's headers", function()
      assert.equal(1.5, result(mf.kernel [[
        #include <cooperative_groups.h>
        #include <cuda_fp16.h>
        #include <cuda_runtime.h>
        __global__ void k(float *x) {
          *x = __half2float(__float2half(0.5f)) + cooperative_groups::this_thread_block().size();
        }]], "f32"))
    end)

    it("gives source that is made again the same cached graph", function()
      local x = ctx:scalar("i32")
      local function run()
        ctx:scope(function()
          ctx:launch(mf.kernel(TWO, "one"), ONE_THREAD, x)
          ctx:launch(mf.kernel(TWO, "two"), ONE_THREAD, x)
        end)
        assert.equal(2, x:get())
        collectgarbage()
        return ctx:stats().instantiations
      end
      run()
      assert.equal(run(), run())
    end)
  end)

  describe("modules", function()
    it("shares variables between the kernels of a module, and not between modules", function()
      local first, second = mf.module(COUNTER), mf.module(COUNTER)
      ctx:launch(first:kernel "bump", ONE_THREAD)
      ctx:sync()
      assert.equal(1, result(first:kernel "peek"))
      assert.equal(0, result(second:kernel "peek"))
    end)

    it("gives each kernel made from one source its own variables", function()
      for _, source in ipairs {
        "__global__ void k(int *x) { static int calls; *x = ++calls; }",
        'extern "C" { __device__ int n[1] = {0}; __global__ void k(int *x) { *x = ++*n; } }',
        "struct { int n; } __device__ calls; __global__ void k(int *x) { *x = ++calls.n; }",
      } do
        local kernel = mf.kernel(source)
        assert.same({ 1, 2, 1 }, { result(kernel), result(kernel), result(mf.kernel(source)) })
      end
    end)

    it("keeps a kernel usable after its module is collected", function()
      local kernel = mf.module(COUNTER):kernel "peek"
      collectgarbage()
      ctx:sync()
      assert.equal(0, result(kernel))
    end)

    it("reads a file, whose own headers win over the standard ones", function()
      assert(lfs.mkdir(folder .. "/my headers"))
      programs.write(folder .. "/my headers/far.h", "#define FAR 30\n")
      programs.write(folder .. "/float.h", "#define NEAR 4\n")
      local path = programs.write(folder .. "/it's $(a) file.cu", [[
        #include "float.h"
        #include <far.h>
        __global__ void k(int *x) { *x = NEAR + FAR; }]])
      local module = mf.load_module(path, { include_dirs = { folder .. "/my headers" } })
      assert.equal(34, result(module:kernel "k"))
    end)

    it("reads a .cuh file", function()
      assert.equal(2, result(mf.load_module(programs.write(folder .. "/k.cuh", TWO)):kernel "two"))
    end)

    it("reads a file with any line ends, a byte order mark, no-break spaces or UTF-16", function()
      local source = '// one\n#define N sizeof "\194\160"\n__global__ void k(int *x) { *x = N; }\n'
      for _, text in ipairs {
        "\239\187\191" .. source:gsub("\n", "\r\n"),
        (source:gsub("\n", "\r")),
        (source:gsub("void ", "void\194\160")),
        "\255\254" .. source:gsub("\194", ""):gsub(".", "%0\0"),
      } do
        assert.equal(3, result(mf.load_module(programs.write(folder .. "/k.cu", text)):kernel "k"))
      end
      raises("invalid_value", "k.cu is empty", function()
        mf.load_module(programs.write(folder .. "/k.cu", "")):kernel "k"
      end)
    end)

    it("says that host code must be left out", function()
      raises("compile_error", "line 3 looks like host code.*Leave out main", function()
        mf.module(TWO .. "\nvoid run(int *x) { one<<<1, 1>>>(x); }")
      end)
      assert.not_matches("host code", raises("compile_error", "mistake", function()
        mf.module "// main() calls k<<<1, 1>>>()\n__global__ void k() { mistake; }"
      end))
    end)

    it("names a file that is missing, of an unknown kind, or not text", function()
      raises("io_error", "absent.cu", function() mf.load_module(folder .. "/absent.cu") end)
      raises("invalid_value", "notes.txt", function() mf.load_module(folder .. "/notes.txt") end)
      raises("compile_error", "zero byte", function()
        mf.load_module(programs.write(folder .. "/binary.cu", "a\0b"))
      end)
    end)

    it("takes no signature for source", function()
      raises("invalid_value", "signature", function() mf.module(TWO):kernel("one", "int *x") end)
    end)
  end)

  describe("arguments", function()
    local module

    setup(function()
      module = mf.module [[
        typedef double real;
        struct pair { char tag; double value; };
        enum colour : short { red, green };
        __global__ void sum(real *x, signed char a, long long b, float c, bool d, colour e,
                            pair f, unsigned char g) {
          *x = a + b + c + d + e + f.tag + f.value + g;
        }
        __global__ void narrow(int *x, unsigned char a) { *x = a; }
        __global__ void first(float *x, const float2 *__restrict__ pairs, const void *) {
          *x = pairs->y;
        }]]
    end)

    it("packs every kind of parameter as the compiler lays it out", function()
      local pair = ffi.new("struct { char tag; double value; }", 32, 64)
      assert.equal(232.5, result(module:kernel "sum", "f64", -2, 8, 0.5, true, 1, pair, 128))
    end)

    it("passes a struct that is aligned to more than 16 bytes, also in a graph", function()
      local kernel = mf.kernel [[
        struct alignas(64) map { int cells[16]; };
        __global__ void k(int *x, map m, int n) { *x = m.cells[0] + m.cells[15] + n; }]]
      local map = ffi.new "struct { int first, others[14], last; }"
      map.first, map.last = 1, 20
      assert.equal(321, result(kernel, "i32", map, 300))
      local x = ctx:scalar("i32")
      for n = 400, 500, 100 do
        ctx:scope(function()
          ctx:launch(kernel, ONE_THREAD, x, map, 0)
          ctx:launch(kernel, ONE_THREAD, x, map, n)
        end)
        assert.equal(n + 21, x:get())
      end
    end)

    it("checks the count, the element type and the range", function()
      local narrow = module:kernel "narrow"
      assert.equal(255, result(narrow, "i32", 255))
      raises("invalid_value", "narrow", function() result(narrow, "i32") end)
      raises("invalid_value", "narrow", function() result(narrow, "i32", 1, 2) end)
      raises("invalid_value", "argument 1 of narrow", function() result(narrow, "f32", 1) end)
      for _, number in ipairs { 256, -1, 0.5, 0 / 0 } do
        raises("invalid_value", "argument 2 of narrow", function()
          result(narrow, "i32", number)
        end)
      end
    end)

    it("checks the size of a struct", function()
      raises("invalid_value", "argument 7 of sum", function()
        result(module:kernel "sum", "f64", 0, 0, 0, true, 0, ffi.new("struct { int a; }"), 0)
      end)
    end)

    it("takes data of any type for a pointer to a vector or to void", function()
      local pairs = ctx:from("f32", { 1, 2 })
      assert.equal(2, result(module:kernel "first", "f32", pairs, ctx:zeros("u8", 1)))
    end)

    it("takes i8 and u8 for a pointer to char, whose sign depends on the machine", function()
      local copy = mf.kernel "__global__ void k(char *x, const char *y) { *x = *y; }"
      assert.equal(-3, result(copy, "i8", ctx:scalar("i8", -3)))
      assert.equal(200, result(copy, "u8", ctx:scalar("u8", 200)))
      raises("invalid_value", "expected i8", function() result(copy, "i16", ctx:scalar "i8") end)
      local signed = mf.kernel "__global__ void k(signed char *x) {}"
      raises("invalid_value", "expected i8", function() result(signed, "u8") end)
    end)

    it("warns of a tile whose stride the kernel cannot know", function()
      local strict = mf.context { device = device, warnings = "error" }
      finally(function() strict:finalize() end)
      local grid = strict:zeros("f32", 3, 7)
      local tile = grid:view({ 0, 2 }, { 2, 4 })
      local source = "__global__ void k(float *x, int n, int2 size) { x[n] = WIDTH; }"
      local kernel, int2 = mf.kernel(source, { defines = { WIDTH = 1 } }), ffi.typeof "int[2]"
      local size = ffi.typeof("struct { $ both; }", int2)
      raises("invalid_value", "argument 1 of k is a tile whose rows are 7 elements", function()
        strict:launch(kernel, 1, tile, 4, size())
      end)
      raises("invalid_value", "is a tile", function()
        strict:streams(2):launch_uniform(kernel, 1, tile, 4, size())
      end)
      strict:launch(kernel, 1, tile, 7, size())
      strict:launch(kernel, 1, tile, 0, size { { 2, 7 * 4 } })
      strict:launch(mf.kernel(source, { defines = { WIDTH = 7 } }), 1, tile, 0, size())
      strict:launch(kernel, 1, grid:view({ 1, 2 }, { 0, 7 }), 0, size())
    end)

    it("takes a const pointer for a read, which unwritten data does not allow", function()
      raises("invalid_value", nil, function()
        result(module:kernel "first", "f32", ctx:data("f32", 2), ctx:zeros("u8", 1))
      end)
    end)

    it("refuses a kernel whose parameters are too large", function()
      raises("invalid_value", "4096", function()
        mf.kernel "struct big { char bytes[4000]; }; __global__ void k(big a, big b) {}"
      end)
    end)
  end)
end)

describe("CUDA C that needs a GPU", function()
  local ADD = "__global__ void add(float *x, char a, const double *y, float2 b) { *x = a + b.y; }"
  local SIGNATURE = "float *x, char a, const double *y, float2 b"

  setup(function() open(support.has_gpu and "cuda" or "cpu") end)
  teardown(close)

  local function build(kind)
    local path = folder .. "/add." .. kind
    local nvcc = (os.getenv("CUDA_HOME") or "/usr/local/cuda") .. "/bin/nvcc"
    if not lfs.attributes(path) then
      local target = ("-arch=sm_%d"):format(mf.devices()[1].capability)
      programs.succeed { nvcc, target, "-" .. kind, programs.write(folder .. "/add.cu", ADD),
        "-o", path }
    end
    return path
  end

  if not support.has_gpu then
    it("says that a compiled file needs one", function()
      raises("unsupported", "compiled for a GPU", function()
        mf.load_module(programs.write(folder .. "/k.ptx", ".version 8.0\n"))
      end)
    end)
  end

  for _, kind in ipairs { "ptx", "cubin", "fatbin" } do
    support.gpu_it(("runs a kernel of a .%s file"):format(kind), function()
      local x = ctx:scalar("f32")
      local add = mf.load_module(build(kind)):kernel("add", SIGNATURE)
      ctx:launch(add, 1, x, 3, ctx:scalar("f64"), ffi.new("struct { float x, y; }", 1, 2))
      assert.equal(5, x:get())
    end)

    support.gpu_it(("refuses a .%s file that is cut short"):format(kind), function()
      local bytes = programs.read(build(kind))
      for _, size in ipairs { 0, 3, 20, #bytes - 20 } do
        local path = programs.write(folder .. "/short." .. kind, bytes:sub(1, size))
        raises("compile_error", "short", function() mf.load_module(path) end)
      end
    end)
  end

  support.gpu_it("checks a signature against the compiled file", function()
    local module = mf.load_module(build "cubin")
    module:kernel("add", "void *, int8_t, const void *, struct(8, 8)")
    for signature, message in pairs {
      ["float *x"] = "has 4 parameters",
      ["float *x, int a, const double *y, float2 b"] = "parameter 2",
      ["float *x, thing a"] = "parameter 2 of the signature",
    } do
      raises("invalid_value", message, function() module:kernel("add", signature) end)
    end
    raises("invalid_value", "signature", function() module:kernel "add" end)
    raises("invalid_value", "_Z3add", function() module:kernel("sub", SIGNATURE) end)
  end)

  support.gpu_it("runs CUB, libcu++ and the matrix units", function()
    local x = ctx:scalar("f32")
    ctx:launch(mf.kernel [[
      #include <cub/cub.cuh>
      #include <cuda/std/limits>
      #include <mma.h>
      using namespace nvcuda;
      __global__ void k(float *x) {
        __shared__ __align__(32) float tile[256];
        __shared__ cub::BlockReduce<float, 32>::TempStorage storage;
        wmma::fragment<wmma::accumulator, 16, 16, 16, float> fragment;
        wmma::fill_fragment(fragment, float(cuda::std::numeric_limits<float>::radix));
        wmma::store_matrix_sync(tile, fragment, 16, wmma::mem_row_major);
        __syncthreads();
        float sum = cub::BlockReduce<float, 32>(storage).Sum(tile[threadIdx.x]);
        if (threadIdx.x == 0) *x = sum;
      }]], { grid = 1, block = 32 }, x)
    assert.equal(64, x:get())
  end)

  support.gpu_it("gives a block more than 48 KiB of shared memory", function()
    local x = ctx:scalar("i32")
    ctx:launch(mf.kernel [[
      __global__ void k(int *x) {
        extern __shared__ int cells[];
        ((volatile int *)cells)[15999] = 3;
        *x = ((volatile int *)cells)[15999];
      }]], { grid = 1, block = 1, shared = 64000 }, x)
    assert.equal(3, x:get())
  end)

  support.gpu_it("fails at the launch on a device that cannot compile the source", function()
    local cpu = mf.context { device = "cpu" }
    finally(function() cpu:finalize() end)
    local kernel = mf.kernel [[
      #ifndef __CUDACC_RTC__
      #error only for a GPU
      #endif
      __global__ void k() {}]]
    ctx:launch(kernel, 1)
    ctx:sync()
    raises("compile_error", "only for a GPU", function()
      cpu:launch(kernel, 1)
      cpu:sync()
    end)
  end)

  support.gpu_it("refuses a kernel whose parameters differ between devices", function()
    local cpu = mf.context { device = "cpu" }
    finally(function() cpu:finalize() end)
    local kernel = mf.kernel [[
      #ifdef __CUDACC_RTC__
      typedef int number;
      #else
      typedef long number;
      #endif
      __global__ void k(number) {}]]
    raises("compile_error", "other parameters", function()
      for _, context in ipairs { ctx, cpu } do
        context:launch(kernel, 1, 0)
        context:sync()
      end
    end)
  end)
end)
