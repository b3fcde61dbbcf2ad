---@meta _
-- Vectors, matrices, complex numbers, structs and random numbers, in kernels and in plain Lua.

--- An element type that is no plain number. Calling it makes a value.
---@class moonflow.TypeObject
---@field name string
---@field kind "vector"|"matrix"|"complex"|"struct"
---@field size integer In bytes.
---@field alignment integer
---@field ctype ffi.ctype* Not in restricted states.
---@field component? string The type of the numbers, in all but a struct.
---@field count? integer How many those are.
---@field rows? integer
---@field columns? integer
---@overload fun(...: any): any

--- A vector, a matrix or a complex number. It cannot be changed.
---@class moonflow.Value
---@field type moonflow.TypeObject
---@field x number
---@field y number
---@field z number
---@field w number
---@field re number
---@field im number
---@field [integer] any A component, or a matrix's row, from 0.
---@operator add(moonflow.Value|number): moonflow.Value
---@operator sub(moonflow.Value|number): moonflow.Value
---@operator mul(moonflow.Value|number): moonflow.Value
---@operator div(moonflow.Value|number): moonflow.Value
---@operator unm: moonflow.Value

---@class moonflow
---@field vec2f moonflow.TypeObject
---@field vec3f moonflow.TypeObject
---@field vec4f moonflow.TypeObject
---@field vec2d moonflow.TypeObject
---@field vec3d moonflow.TypeObject
---@field vec4d moonflow.TypeObject
---@field vec2i moonflow.TypeObject
---@field vec3i moonflow.TypeObject
---@field vec4i moonflow.TypeObject
---@field complex64 moonflow.TypeObject
---@field complex128 moonflow.TypeObject
local mf = {}

---@param type moonflow.NumberType
---@param length integer
---@return moonflow.TypeObject
function mf.vec(type, length) end

---@param type moonflow.NumberType
---@param rows integer
---@param columns integer
---@return moonflow.TypeObject
function mf.mat(type, rows, columns) end

--- A type laid out as the C struct.
---@param fields { [1]: string, [2]: moonflow.Type }[] Each field's name and type.
---@return moonflow.TypeObject
function mf.struct(fields) end

---@param a moonflow.Value
---@param b moonflow.Value
---@return number
function mf.dot(a, b) end

---@param a moonflow.Value
---@param b moonflow.Value
---@return moonflow.Value
function mf.cross(a, b) end

---@param value moonflow.Value A vector or a complex number.
---@return number
function mf.length(value) end

---@param value moonflow.Value
---@return moonflow.Value
function mf.normalize(value) end

---@param a moonflow.Value
---@param b moonflow.Value
---@return moonflow.Value matrix With `a[row] * b[column]`.
function mf.outer(a, b) end

--- The value whose components are `fn` of those of `a`, or of `a` and `b`.
---@param fn fun(a: number, b: number): number
---@param a moonflow.Value|number
---@param b? moonflow.Value|number
---@return moonflow.Value
function mf.componentwise(fn, a, b) end

--- The least of some numbers or vectors, component by component. It skips NaN, and -0 is below 0.
---@param a moonflow.Value|moonflow.Number
---@param b moonflow.Value|moonflow.Number
---@param ... moonflow.Value|moonflow.Number
---@return any
function mf.fmin(a, b, ...) end

--- The greatest, likewise.
---@param a moonflow.Value|moonflow.Number
---@param b moonflow.Value|moonflow.Number
---@param ... moonflow.Value|moonflow.Number
---@return any
function mf.fmax(a, b, ...) end

---@param value moonflow.Value
---@return moonflow.Value
function mf.conjugate(value) end

---@param matrix moonflow.Value
---@return moonflow.Value
function mf.transpose(matrix) end

---@param matrix moonflow.Value Square, of at most 4 rows.
---@return number
function mf.determinant(matrix) end

---@param matrix moonflow.Value Square, of at most 4 rows of floats.
---@return moonflow.Value
function mf.inverse(matrix) end

---@class moonflow.Generator
local Generator = {}

--- Philox4x32-10. Each argument has 64 bits.
---@param seed moonflow.Number
---@param stream moonflow.Number
---@param offset? moonflow.Number In blocks of four words; default 0.
---@return moonflow.Generator
function mf.rng(seed, stream, offset) end

---@return integer word From 0 to 2^32 - 1.
function Generator:bits() end

---@return number value A multiple of 2^-24 in [0, 1).
function Generator:uniform() end

---@return number value Of mean 0 and variance 1.
function Generator:normal() end

---@param count integer From 1 to 2^32.
---@return integer value In [0, count).
function Generator:integer(count) end
