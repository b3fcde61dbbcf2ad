-- The module's calls for values: the element types that are not plain numbers, their functions, and
-- random numbers.

local algebra = require "moonflow.values.algebra"
local cast = require "moonflow.values.cast"
local fail = require "moonflow.values.fail"
local halves = require "moonflow.values.halves"
local layouts = require "moonflow.values.layouts"
local objects = require "moonflow.values.objects"
local random = require "moonflow.values.random"

local values = {}

local SUFFIXES = { f = "f32", d = "f64", i = "i32" }

---@param mf table the module
---@param _ table the methods of a context
---@param native table
function values.install(mf, _, native)
  fail.open(native)
  halves.open(native)
  layouts.open(native, objects.define)
  objects.open(native)
  mf.vec, mf.mat, mf.struct = objects.vector, objects.matrix, objects.struct
  for suffix, component in pairs(SUFFIXES) do
    for length = 2, 4 do
      mf["vec" .. length .. suffix] = objects.vector(component, length)
    end
  end
  mf.complex64, mf.complex128 = layouts.of("complex64").object, layouts.of("complex128").object
  for name, operation in pairs(algebra) do
    mf[name] = operation
  end
  mf.cast, mf.rng = cast, random
end

return values
