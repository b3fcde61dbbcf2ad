-- Batches of matrix products, by cuBLAS or the host's BLAS. Each back end gives the body of a
-- library task. Both libraries are used by columns, so they compute the transpose of c, as b' * a'.
local ffi = require "ffi"
local nvidia = require "moonflow.algorithms.nvidia"
local open_library = require "moonflow.shared_library"

---@class mf.algorithms.Matrices
---@field type string
---@field transposed boolean
---@field leading number the elements from one stored row to the next,
---@field stride number from one matrix to the next,
---@field outer number and from one batch to the next

---@class mf.algorithms.Product
---@field a mf.algorithms.Matrices m by k
---@field b mf.algorithms.Matrices k by n
---@field c mf.algorithms.Matrices
---@field m number
---@field n number
---@field k number
---@field count number the matrices of a batch
---@field batches number
---@field alpha number
---@field beta number
---@field fast boolean

local blas = {}

local HOST_GEMM = [[
  void mf_gemm_%s(int order, int first_form, int second_form, int m, int n, int k, %s alpha,
    const void *first, int first_leading, const void *second, int second_leading, %s beta, void *c,
    int c_leading) asm("cblas_%sgemm");]]
for name, form in pairs { f32 = { "s", "float" }, f64 = { "d", "double" },
  complex64 = { "c", "const void *" }, complex128 = { "z", "const void *" } } do
  ffi.cdef(string.format(HOST_GEMM, name, form[2], form[2], form[1]))
end

ffi.cdef [[
  int mf_cublas_create(void **handle) asm("cublasCreate_v2");
  int mf_cublas_set_stream(void *handle, void *stream) asm("cublasSetStream_v2");
  int mf_cublas_set_workspace(void *handle, void *memory,
    size_t bytes) asm("cublasSetWorkspace_v2");
  int mf_cublas_set_math(void *handle, int mode) asm("cublasSetMathMode");
  int mf_cublas_gemm(void *handle, int first_form, int second_form, int m, int n, int k,
    const void *alpha, const void *first, int first_type, int first_leading, const void *second,
    int second_type, int second_leading, const void *beta, void *c, int c_type, int c_leading,
    int compute, int algorithm) asm("cublasGemmEx");
  int mf_cublas_gemms(void *handle, int first_form, int second_form, int m, int n, int k,
    const void *alpha, const void *first, int first_type, int first_leading, long long first_stride,
    const void *second, int second_type, int second_leading, long long second_stride,
    const void *beta, void *c, int c_type, int c_leading, long long c_stride, int count,
    int compute,
    int algorithm) asm("cublasGemmStridedBatchedEx");
]]

local BYTES = { f16 = 2, bf16 = 2, f32 = 4, f64 = 8, complex64 = 8, complex128 = 16 }
local CBLAS_BY_COLUMNS, CBLAS_PLAIN, CBLAS_TRANSPOSED = 102, 111, 112
local COMPUTE_32F, COMPUTE_64F, COMPUTE_TF32, DEFAULT_ALGORITHM = 68, 70, 77, -1
local NO_REDUCED_PRECISION_SUMS, ALLOCATION_FAILED = 16, 3
local LEAST_WORKSPACE, MOST_WORKSPACE = 2 ^ 17, 2 ^ 25

local open_blas = open_library { purpose = "ctx:matmul on the CPU",
  install = "Debian's libopenblas0, or libblas3", files = { "libopenblas.so.0", "libblas.so.3" } }
local open_cublas = nvidia.library("ctx:matmul on a GPU", "cublas", { "13", "12" })

local function is_double(product)
  return product.c.type == "f64" or product.c.type == "complex128"
end

-- cuBLAS reads a complex factor with instructions that need cuDoubleComplex's alignment.
local DoubleFactor = ffi.typeof("struct __attribute__((aligned(16))) { double real, imaginary; }")
local FloatFactor = ffi.typeof("struct __attribute__((aligned(16))) { float real, imaginary; }")

--- alpha and beta in memory.
local function factors_of(product)
  local Factor = is_double(product) and DoubleFactor or FloatFactor
  return ffi.new(Factor, product.alpha, 0), ffi.new(Factor, product.beta, 0)
end

local function address(pointer, matrices, batch, matrix)
  return ffi.cast("char *", pointer)
    + (batch * matrices.outer + matrix * matrices.stride) * BYTES[matrices.type]
end

---@param product mf.algorithms.Product
---@return function body
function blas.on_host(product)
  local a, b, c = product.a, product.b, product.c
  local gemm, by_value = open_blas()["mf_gemm_" .. c.type], c.type == "f32" or c.type == "f64"
  local stored_alpha, stored_beta = factors_of(product)
  local alpha = by_value and product.alpha or stored_alpha
  local beta = by_value and product.beta or stored_beta
  return function(_, at_c, at_a, at_b)
    for batch = 0, product.batches - 1 do
      for matrix = 0, product.count - 1 do
        gemm(CBLAS_BY_COLUMNS, b.transposed and CBLAS_TRANSPOSED or CBLAS_PLAIN,
          a.transposed and CBLAS_TRANSPOSED or CBLAS_PLAIN, product.n, product.m, product.k, alpha,
          address(at_b, b, batch, matrix), b.leading, address(at_a, a, batch, matrix), a.leading,
          beta, address(at_c, c, batch, matrix), c.leading)
      end
    end
  end
end

local function check(call, status)
  nvidia.check(call, status, ALLOCATION_FAILED)
end

-- One for each device, which serves every stream because each task brings its own workspace.
local handles = {}

local function create_handle()
  local cublas, handle = open_cublas(), ffi.new("void *[1]")
  check("cublasCreate", cublas.mf_cublas_create(handle))
  check("cublasSetMathMode", cublas.mf_cublas_set_math(handle[0], NO_REDUCED_PRECISION_SUMS))
  return handle[0]
end

---@param product mf.algorithms.Product
---@param device string
---@return function body
---@return number workspace its bytes: room for partial sums, since a graph keeps one for each task
function blas.on_gpu(product, device)
  handles[device] = handles[device] or nvidia.on_device(device, create_handle)
  local cublas, handle, types = open_cublas(), handles[device], nvidia.TYPES
  local a, b, c, m, n, k = product.a, product.b, product.c, product.m, product.n, product.k
  local bytes = math.min(math.max(64 * m * n * product.count, LEAST_WORKSPACE), MOST_WORKSPACE)
  local compute = is_double(product) and COMPUTE_64F
    or product.fast and BYTES[a.type] > 2 and COMPUTE_TF32 or COMPUTE_32F
  local alpha, beta = factors_of(product)
  local b_form, a_form = b.transposed and 1 or 0, a.transposed and 1 or 0
  return function(stream, at_c, at_a, at_b, workspace)
    check("cublasSetStream", cublas.mf_cublas_set_stream(handle, stream))
    check("cublasSetWorkspace", cublas.mf_cublas_set_workspace(handle, workspace, bytes))
    for batch = 0, product.batches - 1 do
      local x, y = address(at_a, a, batch, 0), address(at_b, b, batch, 0)
      local z = address(at_c, c, batch, 0)
      if product.count == 1 then
        check("cublasGemmEx", cublas.mf_cublas_gemm(handle, b_form, a_form, n, m, k, alpha,
          y, types[b.type], b.leading, x, types[a.type], a.leading, beta, z, types[c.type],
          c.leading, compute, DEFAULT_ALGORITHM))
      else
        check("cublasGemmStridedBatchedEx", cublas.mf_cublas_gemms(handle, b_form, a_form, n, m, k,
          alpha, y, types[b.type], b.leading, b.stride, x, types[a.type], a.leading, a.stride, beta,
          z, types[c.type], c.leading, c.stride, product.count, compute, DEFAULT_ALGORITHM))
      end
    end
  end, bytes
end

return blas
