-- Kernels written in Lua: the calls, and the cache of what has been compiled. The calls themselves
-- are in src/binding/kernels/body.c, and come here only when no plan fits. The compiler loads on
-- first use.

local counted = require "moonflow.counted"
local extremes = require "moonflow.values.extremes"
local fail = require "moonflow.values.fail"
local text = require "moonflow.values.text"

local kernels = {}

local MAX_PLANS = 1024
local MAX_PLANS_PER_FUNCTION = 64

local BASE_FUNCTIONS = { assert = assert, error = error, getmetatable = getmetatable,
  ipairs = ipairs, next = next, pairs = pairs, pcall = pcall, rawequal = rawequal, rawget = rawget,
  rawset = rawset, select = select, setmetatable = setmetatable, tonumber = tonumber,
  tostring = tostring, type = type, unpack = unpack, print = print,
  ["string.format"] = string.format, ["table.concat"] = table.concat,
  ["table.insert"] = table.insert }

--- What the algorithms' kernels call. Only the compiler gives these a meaning.
kernels.helpers = { call = function() end, term = function() end, selected = function() end }

local MODES = { read = "read", write = "write", readwrite = "rw" }

local native, evaluate

-- For each bytecode, its plans, oldest first. `history` is a ring of all plans, for eviction.
local plans, history, remembered = {}, {}, 0

local function forget(code, plan)
  local list = plans[code] or {}
  if list[1] == plan then
    table.remove(list, 1)
  end
  plans[code] = list[1] and list
end

local function remember(code, plan)
  local place = remembered % MAX_PLANS + 1
  if history[place] then
    forget(history[place].code, history[place].plan)
  end
  if plans[code] and #plans[code] == MAX_PLANS_PER_FUNCTION then
    forget(code, plans[code][1])
  end
  remembered = remembered + 1
  history[place] = { code = code, plan = plan }
  plans[code] = plans[code] or {}
  table.insert(plans[code], plan)
end

---@param request mf.compiler.Request
---@param watch? function
---@return mf.compiler.Specialisation
local function compile(request, watch)
  local pipeline = require "moonflow.compiler.pipeline"
  request.is_first = not plans[native.compiler_host.bytecode(request.fn)]
  local compiled, result = pcall(pipeline, request, native.compiler_host, watch)
  if not compiled and type(result) == "table" then
    local refusal = result --[[@as mf.compiler.Refusal]]
    native.fail(refusal.code, refusal.message)
  elseif not compiled then
    native.fail("compile_error", "the compiler failed: " .. tostring(result))
  end
  return result
end

kernels.compile = compile

local function explain(kernel, ...)
  local fn, fast = native.unwrap(kernel)
  if not native.compiler_host.bytecode(fn) then
    native.fail("invalid_value", "the kernel to explain must be a Lua function")
  end
  local range = native.box_range((...))
  local arguments = range and { select(2, ...) } or { ... }
  local request = { fn = fn, arguments = arguments, range = range, explain = select("#", ...) }
  local show, stages, accesses = require "moonflow.compiler.show", {}, {}
  request.fast = fast
  local plan = compile(request, function(stage, program)
    stages.read = stages.read or show.code(program.prototype)
    stages[stage] = show.program(program)
  end)
  for _, parameter in ipairs(plan.parameters) do
    local slot = parameter.slot
    if parameter.kind ~= "value" then
      accesses[#accesses + 1] = {
        name = slot.name,
        data = slot.object,
        mode = MODES[(slot.use.reads and "read" or "") .. (slot.use.writes and "write" or "")],
        elementwise = slot.use.element,
      }
    end
  end
  return plan.source, accesses, stages
end

-- The functions that the compiler knows by identity, so that any name for them works. What a
-- library has in Lua, such as math.deg or a script's addition, compiles like any other function.
local function name_builtins(intrinsics)
  local builtins = { [counted.index] = "the script's index", [text.signed] = "a signed number" }
  builtins[extremes.fmin], builtins[extremes.fmax] = "fmin of numbers", "fmax of numbers"
  builtins[fail.invalid], builtins[fail.out_of_bounds] = "error", "error"
  builtins[fail.unless_data] = "error"
  builtins[kernels.helpers.call] = "a call of the script's kernel"
  builtins[kernels.helpers.term] = "a term of a fold"
  builtins[kernels.helpers.selected] = "a selected value"
  for name, value in pairs(BASE_FUNCTIONS) do
    builtins[value] = name
  end
  for prefix, library in pairs { math = math, bit = bit or {}, mf = intrinsics } do
    for name, value in pairs(library) do
      local in_c = type(value) == "function" and not native.compiler_host.bytecode(value)
      if in_c or library == intrinsics then
        builtins[value] = prefix .. "." .. name
      end
    end
  end
  return builtins
end

---@param mf table the module
---@param Context table the methods of a context
---@param natives table
function kernels.install(mf, Context, natives)
  native = natives
  Context.parallel_for, Context.reduce, evaluate, kernels.overlap, kernels.scan =
    native.bodies(plans, compile, remember, counted.run)
  counted.open(native, Context.parallel_for, Context.reduce)
  local intrinsics = require "moonflow.intrinsics"(native)
  for name, intrinsic in pairs(intrinsics) do
    mf[name] = intrinsic
  end
  mf.box, mf.fast, mf.exact = native.box, native.fast, native.exact
  mf.explain = explain
  local builtins = name_builtins(intrinsics)
  builtins[mf.vec], builtins[mf.mat] = "mf.vec", "mf.mat"
  native.compiler_host.builtins = builtins
end

--- Submits a one-thread kernel that stores what `fn` returns, as 0 or 1, in the scalar `out`.
---@param context any
---@param out any
---@param fn function
function kernels.evaluate(context, out, fn)
  evaluate(context, fn, out)
end

return kernels
