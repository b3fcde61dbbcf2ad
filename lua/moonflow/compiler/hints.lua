-- What a profile says about a kernel that could be faster. Each hint reads the mapped program, and
-- names the first line that it applies to.

local elements = require "moonflow.compiler.elements"
local ir = require "moonflow.compiler.ir"
local operations = require "moonflow.compiler.operations"
local strides = require "moonflow.compiler.map.strides"

local function is_arithmetic(value)
  local row = operations[value.op]
  return not row.access and (row.wraps or (row.cost or 0) > 1)
end

-- Arithmetic on doubles is the script's purpose where it has an array of them.
local function find_doubles(program, say)
  local has, first = {}, nil
  ir.each(program.body, function(value)
    if operations[value.op].access then
      local is_scalar = not value.slot.use.element and #value.extents == 0
      has[value.slot.type] = has[value.slot.type] or not is_scalar
    elseif value.type == "f64" and not value.uniform and is_arithmetic(value) then
      first = first or value
    end
  end)
  if first and has.f32 and not has.f64 then
    say(first, "computes in doubles among f32 data; mf.f32 on the f64 or integer operand keeps it "
      .. "in f32")
  end
end

-- Whether the loop's fold is nothing but sums and products, one of which rounds.
local function only_accumulates(loop)
  local merges, rounds = {}, false
  for _, phi in ipairs(loop.phis) do
    if phi.merge ~= "sum" and phi.merge ~= "product" then
      return false
    end
    merges[phi.merge], rounds = true, rounds or elements[phi.type].real == true
  end
  for _, value in ipairs(loop.regions[3]) do
    if not merges[operations[value.op].merge] and value.op ~= "select" and value.op ~= "exit" then
      return false
    end
  end
  return rounds
end

local function find_ordered_loop(program, say)
  for _, value in ipairs(program.body) do
    if value.kind == "shared" and not value.unordered and only_accumulates(value) then
      return say(value, "this loop folds in order, on one thread; fast arithmetic (mf.fast) would "
        .. "share it out")
    end
  end
end

-- An access is scattered if it jumps with a variable that neighbouring threads may differ in, and
-- moves to a neighbouring element with none of them.
local function find_scattered(program, say)
  local by_index, named = {}, {}
  local first = program.traits.transposed and program.rank - 1 or program.rank
  for dimension = math.max(first, 1), program.rank do
    -- An index that only selects the kernel's own elements has no leaf, and gets a stand-in.
    by_index[#by_index + 1] = strides.along(program, program:index(dimension) or { op = "index" })
  end
  for _, value in ipairs(program.body) do
    local directions = { unpack(by_index) }
    if value.kind == "shared" then
      directions[#directions + 1] = strides.along(program, value.counter)
    end
    strides.each_access({ value }, function(access)
      local moves = {}
      for _, direction in ipairs(directions) do
        moves[direction(access)] = true
      end
      if moves[strides.FAR] and not moves[strides.NEAR] and not named[access.slot] then
        named[access.slot] = true
        say(access, "scattered access to " .. access.slot.name
          .. "; neighbouring indices reach elements far apart")
      end
    end)
  end
end

---@param program mf.compiler.Program
---@param request mf.compiler.Request
---@return string hints one a line
return function(program, request)
  local lines = {}
  local function say(value, text)
    lines[#lines + 1] = value.where .. ": " .. text
  end
  find_doubles(program, say)
  if not request.fast then
    find_ordered_loop(program, say)
  end
  find_scattered(program, say)
  return table.concat(lines, "\n")
end
