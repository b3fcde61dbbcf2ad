-- The language, functions and headers that a CUDA C kernel may use on every back end.
local support = require "spec.support.backends"
local cuda_c = require "spec.support.cuda_c"

support.describe("a CUDA C kernel", function(device)
  local function check(cases, setting)
    assert.same(cuda_c.evaluate(device, cases, setting or {}))
  end

  it("has vector types with CUDA's layout", function()
    check {
      { "make_float4(1, 2, 3, 4).w + make_int2(5, 6).x + make_uchar3(7, 8, 9).z", 18 },
      { "sizeof(float3) + 100 * alignof(float3)", 412 },
      { "alignof(float2) + 100 * alignof(float4)", 1608 },
      { "alignof(char4) + 100 * alignof(double2)", 1604 },
      { "dim3(4).x * dim3(4).z * warpSize", 128 },
    }
  end)

  it("has the integer intrinsics", function()
    check {
      { "__popc(0xf0f0) + 100 * __popcll(~0ULL)", 6408 },
      { "__clz(0) + 100 * __clz(1) + 10000 * __clzll(256)", 553132 },
      { "__ffs(0) + 10 * __ffs(8)", 40 },
      { "__brev(6)", 0x60000000 },
      { "__byte_perm(0x33221100, 0x77665544, 0x0725)", 0x00772255 },
      { "__funnelshift_l(0x80000000, 1, 33)", 3 },
      { "__mulhi(-1 << 30, 8)", -2 },
      { "__umul64hi(1ULL << 63, 6)", 3 },
      { "__mul24(0x1000002, -3)", -6 },
      { "__sad(3, -4, 10)", 17 },
      { "__fns(0xf0, 0, 2)", 5 },
      { "__dp4a(0x01ff0203, 0x01010101, 10)", 15 },
      { "min(-1, 2u) + max(-3LL, -4LL) + abs(-5LL)", 4 },
    }
  end)

  it("converts, rounds and reinterprets numbers", function()
    check({
      { "__float_as_int(1.f)", 0x3f800000 },
      { "__longlong_as_double(__double_as_longlong(1.0) + 1)", 1 + 2 ^ -52 },
      { "__hiloint2double(__double2hiint(0.1), __double2loint(0.1))", 0.1 },
      { "__float2int_rn(2.5f) + 10 * __float2int_ru(2.1f) + 100 * __float2int_rd(-0.5f)", -68 },
      { "__float2int_rz(1e20f)", 2 ^ 31 - 1 },
      { "__double2uint_rn(-5.0)", 0 },
      { "__int2float_ru(16777217)", 16777218 },
      { "__double2float_rd(1 - 1e-12)", 1 - 2 ^ -24 },
      { "__fadd_ru(1.f, 1e-20f)", 1 + 2 ^ -23 },
      { "__ddiv_ru(1.0, 3.0) - __ddiv_rd(1.0, 3.0)", 2 ^ -54 },
      { "__fmaf_rn(near, near, -1.f)", 2 ^ -11 + 2 ^ -24 },
      { "__fadd_rn(__fmul_rn(near, near), -1.f)", 2 ^ -11 },
      { "__saturatef(1.5f) + __ldg(out + 12)", 1 },
    }, { first = "float near = 1 + 1.f / 4096 + t;" })
  end)

  it("has device math, overloaded for floats", function()
    local cases = {
      { "sizeof(sqrt(2.f)) + 10 * sizeof(pow(2.f, 2.f)) + 100 * sizeof(sqrt(2.0))", 844 },
      { "sinpi(1e15 + 1) + cospi(3.0)", -1 },
      { "fmin(nan(\"\"), 2.0) + max(1.f, nanf(\"\")) + abs(-0.5)", 3.5 },
      { "isnan(0.0 / t) + isinf(1.f / t) + isfinite(1.0)", 3 },
    }
    for expression, value in pairs {
      ["rsqrtf(4.f)"] = 0.5,
      ["__expf(1.f) + __logf(2.f)"] = math.exp(1) + math.log(2),
      ["__fdividef(1.f, 3.f)"] = 1 / 3,
      ["atan2(1.0, 2.0) + exp10(2.0) / 100"] = math.atan2(1, 2) + 1,
      ["norm3d(2.0, 3.0, 6.0) + rcbrt(8.0)"] = 7.5,
      ["erf(erfinv(0.3)) + erf(erfinv(-0.99))"] = -0.69,
      ["normcdfinv(0.975)"] = 1.959963984540054,
      ["erfcinv(erfc(20.0))"] = 20,
      ["erfcx(30.0)"] = 0.018795888861416751,
    } do
      cases[#cases + 1] = { ("fabs(%s - (%.17g)) < 1e-6"):format(expression, value), 1 }
    end
    check(cases)
  end)

  it("computes in half precision", function()
    check({
      { "__half2float(__float2half(0.1f))", 819 / 8192 },
      { "__half_as_ushort(__float2half(65520.f))", 0x7c00 },
      { "__half_as_ushort(__float2half_rz(1e9f))", 0x7bff },
      { "__half2float(__float2half(6e-8f))", 2 ^ -24 },
      { "float(half(2048.f) + half(1.f)) + float(-half(3.f))", 2045 },
      { "__high2float(__hfma2(pair, pair, pair))", 12 },
      { "float(hsqrt(__shfl_sync(1, __int2half_rn(9), 0)))", 3 },
      { "__bfloat162float(__float2bfloat16(3.14159f))", 3.140625 },
    }, {
      before = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>",
      first = "half2 pair = __floats2half2_rn(2, 3);",
    })
  end)

  it("includes the usual headers", function()
    local lines = {}
    for name in ([[cuda_runtime.h device_launch_parameters.h stdint.h cstdint math.h cmath
      limits.h float.h stdio.h assert.h cuComplex.h math_constants.h]]):gmatch("%S+") do
      lines[#lines + 1] = ("#include <%s>"):format(name)
    end
    check({
      { "sizeof(int64_t) + sizeof(std::uint8_t) + UINT16_MAX", 65544 },
      { "CUDART_PI + M_PI", 2 * math.pi },
      { "std::pow(2.f, 3.f) + std::abs(-2) + std::isnan(NAN) + (INT_MAX == INT32_MAX)", 12 },
      { "(CUDART_INF_F > FLT_MAX) + sqrt(4.f) + rsqrt(4.0)", 3.5 },
      { "cuCimag(cuCmul(make_cuDoubleComplex(1, 2), make_cuDoubleComplex(3, 4)))", 10 },
      { "cuCrealf(cuCdivf(make_cuComplex(4, 2), make_cuComplex(0, 2)))", 1 },
    }, { before = table.concat(lines, "\n"), first = "assert(out);" })
  end)

  local toolkit = io.open((os.getenv("CUDA_HOME") or "/usr/local/cuda") .. "/include/cuda.h")
  local with_toolkit = toolkit and toolkit:close() and it or pending
  with_toolkit("includes the C++ library of a CUDA Toolkit", function()
    check({
      { "cuda::std::numeric_limits<cuda::std::int16_t>::max()", 32767 },
      { "cuda::std::is_same<float, decltype(1.f)>::value", 1 },
    }, {
      before = [[
        #include <cuda/std/cstdint>
        #include <cuda/std/limits>
        #include <cuda/std/type_traits>]],
    })
  end)

  it("takes macros and NVRTC's flags", function()
    check({ { "sizeof(ELEMENT) + N + R + FROM_FLAG", 15 } }, {
      first = "assert(false);",
      options = {
        defines = { "ELEMENT=short", "N=3", "R", "NDEBUG" },
        flags = { "--use_fast_math", "-DFROM_FLAG=9", "--std=c++17", "--maxrregcount=64" },
      },
    })
  end)

  it("uses templates, lambdas, the heap, and __constant__ and __device__ variables", function()
    local out = cuda_c.run(device, [[
      __constant__ float weights[] = {1, 2, 4};
      __device__ int offset = 10;
      template <class T> __host__ __device__ __forceinline__ T twice(T x) { return x + x; }
      __device__ __noinline__ int factorial(int n) { return n > 1 ? n * factorial(n - 1) : 1; }
      namespace deep {
      template <class T, int Count>
      __global__ void __launch_bounds__(32) k(double *__restrict__ out) {
        T *heap = new T[Count];
        auto weigh = [&](int i) { return twice(weights[i]) + offset; };
      #pragma unroll
        for (int i = 0; i < Count; i++) heap[i] = weigh(i);
        out[threadIdx.x] = heap[threadIdx.x] + factorial(threadIdx.x + 2);
        delete[] heap;
      }
      }]], { kernel = "deep::k<int, 3>", block = 3 })
    assert.same({ 14, 20, 42 }, out)
  end)
end)
