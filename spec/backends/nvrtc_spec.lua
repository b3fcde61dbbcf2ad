-- The CUDA back end's compiler and file checks, which need the toolkit but no GPU.
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"

if not nvrtc.present then
  pending("NVRTC (needs a build with the CUDA Toolkit)")
  return
end

describe("NVRTC", function()
  local folder, probe

  setup(function()
    folder = programs.new_folder()
    probe = nvrtc.build_probe(folder)
  end)

  teardown(function()
    programs.remove(folder)
  end)

  it("makes a cubin, or PTX for a GPU that it does not know, and leaves no file", function()
    assert.equal("cubin\n", probe("compile", 80, "__global__ void k() {}", "k"))
    assert.equal("ptx\n", probe("compile", 990, "__global__ void k() {}", "k"))
    assert.same({ "probe" }, programs.list(folder))
  end)

  it("reports an error at the source's own line", function()
    assert.matches('^compile_error: source%(2%): error: .*"mistake"',
      probe("compile", 90, "\n__global__ void k() { mistake; }", "k"))
  end)

  it("drops assertions under NDEBUG, and only then", function()
    local source = "#include <cassert>\n__global__ void k() { assert(mistake); }"
    assert.equal("cubin\n", probe("compile", 90, "#define NDEBUG\n" .. source, "k"))
    assert.matches("^compile_error", probe("compile", 90, source, "k"))
  end)

  it("lists the kernels and not the device functions", function()
    assert.equal("k\n", probe("list", [[
      __device__ __noinline__ int f(int x) { return x + 1; }
      extern "C" __global__ void k(int *x) { *x = f(*x); }]]))
  end)

  it("gives the signature that the same parameter list gives as text", function()
    local list = "char a, unsigned long long b, const float *__restrict__ c, double *const d, \z
      const int **e, bool f, float3 g, double2 h, uint16_t i, const void *j, short k[], size_t l"
    local source = ("#include <stdint.h>\n__global__ void kernel(%s) {}"):format(list)
    local text = probe("signature", list)
    assert.equal(text .. "cubin\n", probe("compile", 90, source, "kernel"))
    assert.matches("kind 3 type 8 size 8 at 16\n.*kind 4 type 10 size 16 at 64\n", text)
  end)

  it("refuses a signature that it cannot lay out", function()
    for _, list in ipairs { "thing a", "int,", "int &a", "struct(3, 2)", "*" } do
      assert.matches("^invalid_value: parameter %d of the signature", probe("signature", list))
    end
    assert.matches("more than 4096 bytes", probe("signature", "struct(4096, 8), int"))
    assert.matches("the limit is 256", probe("signature", ("char,"):rep(256) .. "char"))
  end)

  it("accepts no truncation of a cubin", function()
    assert.equal("0\n", probe("cut", "__device__ int n; __global__ void k() { n++; }", "k"))
  end)

  it("has the constants that nvcc gives unasked", function()
    local source = "__global__ void k() { printf(\"%f\", std::sqrt(M_PI) + INT_MAX + NAN); }"
    assert.equal("cubin\n", probe("compile", 90, source, "k"))
  end)

  it("compiles the standard headers beside the toolkit's", function()
    local lines = {}
    for name in ([[algorithm array cassert cfloat climits cmath cstddef cstdint cstdio cstdlib
      cstring limits type_traits utility cooperative_groups.h cuda_bf16.h cuda_fp16.h
      cuda_runtime.h cuda/std/cstdint mma.h]]):gmatch("%S+") do
      lines[#lines + 1] = ("#include <%s>\n"):format(name)
    end
    assert.equal("cubin\n", probe("compile", 90, table.concat(lines) .. [[
      struct pair { char a; std::int64_t b; };
      static_assert(offsetof(pair, b) == 8 && INFINITY > FLT_MAX, "");
      static_assert(FLT_MAX == std::numeric_limits<float>::max(), "");
      static_assert(DBL_EPSILON == std::numeric_limits<double>::epsilon(), "");
      __global__ void k() { printf("%f", std::max(std::sqrt(M_PI), 1.0)); }]], "k"))
  end)
end)
