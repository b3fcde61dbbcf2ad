-- Compiles a Lua function to a body, for one call and all calls like it. Each stage has a folder:
--
--   read         bytecode to nested statements. The only stage that knows the VM
--   specialise   those to the IR (ir.lua), with calls inlined, constants folded and types assigned
--   narrow       intervals to claims about the call; then machine types, casts and checks
--   map          loops to parts that threads can share
--   outline      a body with very many checks to several functions
--   print        C++

local find_accesses = require "moonflow.compiler.narrow.accesses"
local find_hints = require "moonflow.compiler.hints"
local find_mistakes = require "moonflow.compiler.narrow.mistakes"
local integers = require "moonflow.compiler.narrow.integers"
local ir = require "moonflow.compiler.ir"
local lower = require "moonflow.compiler.narrow.lower"
local map = require "moonflow.compiler.map.share"
local outline = require "moonflow.compiler.outline"
local print_body = require "moonflow.compiler.print"
local refuse = require "moonflow.compiler.refuse"
local specialise = require "moonflow.compiler.specialise.kernel"
local verify = require "moonflow.compiler.verify"

--- What the compiler needs of the VM and the binding. It uses no `debug` and no `ffi`.
---@class mf.compiler.Host
---@field builtins table<function, string> the library's functions, by name
---@field bytecode fun(fn: function): string?
---@field upvalue fun(fn: function, number: integer): any
---@field environment fun(fn: function): table
---@field metatable fun(value: table): table?
---@field is_expression fun(value: any): boolean
---@field length fun(list: table): integer
---@field inspect fun(value: any): string?, string?, number[]?
---@field interval fun(op: string, ...: number): number, number
---@field max_slots integer
---@field max_intervals integer
---@field max_parameters integer

---@class mf.compiler.Request
---@field fn function
---@field arguments any[]
---@field range number[][] the first index and the end of each dimension
---@field is_first? boolean the function has not been compiled before
---@field fast? boolean the arithmetic
---@field reduction? string
---@field result_type? string
---@field selects? boolean an index may also have no result
---@field condition? boolean store the function's boolean in the scalar that is the first argument
---@field explain? integer nothing will run: the number of arguments. The rest may be left to guess
---@field guessed? boolean the range was
---@field loop_passes? number a cap on the iterations of all loops of one index
---@field stoppable? boolean a cancel must end its loops

--- A body, and the calls that it serves: those whose slots are as expected and whose claims hold.
---@class mf.compiler.Specialisation
---@field name string
---@field source string
---@field sites string
---@field hints string
---@field parameters mf.compiler.Parameter[]
---@field slots mf.compiler.Slot[]
---@field intervals mf.compiler.Interval[]
---@field traits mf.compiler.Traits
---@field warnings { where: string, text: string }[]

local MAX_INSTRUCTIONS = 20000
local MAX_ARRAY_BYTES = 16384

local function check_size(program)
  local count, bytes = 0, 0
  ir.each(program.body, function(value)
    count = count + 1
    bytes = bytes + (value.array and value.array.layout.size * value.array.extents[1] or 0)
    if bytes > MAX_ARRAY_BYTES then
      refuse.at(value.where, "the arrays of a kernel may have %d bytes in all, and these have "
        .. "%.0f; use data with a row for each index", MAX_ARRAY_BYTES, bytes)
    end
  end)
  if count > MAX_INSTRUCTIONS then
    refuse.at(program.prototype.where, "the kernel is too large: over %d operations, counting "
      .. "every call's", MAX_INSTRUCTIONS)
  end
end

local function narrow(program, request, host)
  check_size(program)
  program.intervals = integers.infer(program, request.range, host)
  program.data = find_accesses(program, request, program.intervals)
  find_mistakes(program, request)
  return lower(program, request)
end

---@param request mf.compiler.Request
---@param host mf.compiler.Host
---@param watch? fun(stage: string, program: mf.compiler.Program) sees each stage's result
---@return mf.compiler.Specialisation plan; raises an mf.compiler.Refusal
return function(request, host, watch)
  local function finish(stage, program)
    verify(program, stage ~= "specialise")
    if watch then
      watch(stage, program)
    end
    return program
  end
  local program = finish("specialise", specialise(request, host))
  program = finish("narrow", narrow(program, request, host))
  program = finish("map", outline(map(program, request)))
  local body = print_body(program, request)
  if #body.parameters > host.max_parameters then
    refuse.at(program.prototype.where, "the kernel uses over %d data and numbers",
      host.max_parameters)
  end
  return {
    name = program.prototype.where,
    source = body.source,
    sites = body.sites,
    hints = find_hints(program, request),
    parameters = body.parameters,
    slots = program.slots,
    intervals = program.intervals:program(program.traits.length),
    traits = program.traits,
    warnings = program.warnings,
  }
end
