-- Which variables a kernel uses, as read from code for a GPU. It needs the toolkit but no GPU.
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"

if not nvrtc.present then
  pending("The symbols of GPU code (needs a build with the CUDA Toolkit)")
  return
end

local CASES = {
  { "uses_nothing", "", 'printf("%f", sinf(*x));' },
  { "loads", "reads value", "*x = value;" },
  { "indexes", "reads table, reads weights", "while (i--) *x += table[i] * weights[i];" },
  { "hashes", "reads wide", "*(long *)x = wide[i] ^ wide[i + 1] * 3;" },
  { "stores", "reads value, writes table", "table[i] = value;" },
  { "adds", "writes value", "atomicAdd(&value, 1);" },
  { "calls", "writes table", "clear(i);" },
  { "passes", "writes table", "clear_at(table + i);" },
  { "leaks", "writes table", "*(float **)x = table;" },
  { "chooses", "writes table, writes spare", "(i ? table : spare)[i] = 1;" },
  { "follows_initialiser", "writes value, writes pointer", "*pointer = 1;" },
  { "reads_heap", "reads heap", "*x = heap[i];" },
  { "writes_heap", "writes heap", "heap[i] = 1;" },
  { "calls_indirectly", "writes table, reads functions", "functions[i](i);" },
}

describe("The symbols of GPU code", function()
  local folder

  setup(function()
    folder = programs.new_folder()
    local lines = { [[
      #include <stdio.h>
      __device__ int value;
      __device__ float table[64], spare[64], *heap;
      __constant__ float weights[64];
      __device__ long wide[64];
      __device__ int *pointer = &value;
      __device__ __noinline__ void clear(int i) { table[i] = 0; }
      __device__ __noinline__ void clear_at(float *at) { *at = 0; }
      __device__ void (*functions[2])(int) = {clear, clear};]] }
    for _, case in ipairs(CASES) do
      lines[#lines + 1] =
        ('extern "C" __global__ void %s(float *x, int i) { %s }'):format(case[1], case[3])
    end
    programs.write(folder .. "/k.cu", table.concat(lines, "\n"))
    local compiler = programs.read(programs.build .. "/flags"):gsub("\n", "")
    programs.succeed { "sh", "-c", compiler .. ' "$@"', "sh", "spec/support/symbols_probe.c",
      programs.build .. "/libmoonflow.a", "-ldl", "-o", folder .. "/probe" }
  end)

  teardown(function() programs.remove(folder) end)

  local function compile(kind, ...)
    local nvcc = (os.getenv("CUDA_HOME") or "/usr/local/cuda") .. "/bin/nvcc"
    local path = folder .. "/k." .. kind
    programs.succeed { nvcc, "-arch=sm_80", "-" .. kind, folder .. "/k.cu", "-o", path, ... }
    return function(kernel) return (programs.succeed { folder .. "/probe", path, kernel }) end
  end

  it("tell reads from writes in PTX", function()
    local uses = compile("ptx", "-lineinfo")
    for _, case in ipairs(CASES) do
      assert.equal(case[2], uses(case[1]), case[1])
    end
  end)

  it("give every kernel of a cubin every variable", function()
    local uses = compile "cubin" ""
    assert.matches("writes value", uses)
    assert.matches("reads weights", uses)
    assert.equal(8, select(2, uses:gsub("%l+s [%l]+", "")))
  end)

  it("give the kernels of a compressed fatbin one nameless variable", function()
    assert.equal("writes ", compile("fatbin", "-Xfatbin=-compress-all") "")
  end)
end)
