-- Programs as text, and making a failing one shorter.
local script = {}

local BLOCK_BYTES = require("spec.model.draw").BLOCK_BYTES

local function write_block(lines, block, indent)
  for _, statement in ipairs(block) do
    for _, part in ipairs(type(statement) == "table" and statement or { statement }) do
      if type(part) == "table" then
        write_block(lines, part, indent .. "  ")
      else
        lines[#lines + 1] = indent .. part .. "\n"
      end
    end
  end
end

--- The text of a function of the context and the kit.
function script.body(program)
  local lines = { "function(ctx, kit)\n" }
  write_block(lines, program.statements, "  ")
  return table.concat(lines) .. "end"
end

--- A script that checks the program when it is run from the root of the checkout.
function script.standalone(program, device)
  local fields = { ("device = %q"):format(device), "seed = " .. program.seed }
  for key, value in pairs(program.options) do
    fields[#fields + 1] = (type(value) == "string" and "%s = %q" or "%s = %s"):format(key, value)
  end
  table.sort(fields)
  return ('require("spec.model.check").repeat_program({ %s }, %s)\n'):format(
    table.concat(fields, ", "), script.body(program))
end

local function splice(block, position, count, replacement)
  for _ = 1, count do
    table.remove(block, position)
  end
  for k, statement in ipairs(replacement) do
    table.insert(block, position + k - 1, statement)
  end
end

--- Replaces each statement by nothing, or else by one of its blocks, as long as `fails()` holds.
local function shrink_block(block, fails)
  local shrunk = false
  for position = #block, 1, -1 do
    local statement, candidates, replaced = block[position], { {} }, false
    for _, part in ipairs(type(statement) == "table" and statement or {}) do
      candidates[#candidates + 1] = type(part) == "table" and part or nil
    end
    for _, candidate in ipairs(candidates) do
      splice(block, position, 1, candidate)
      replaced = fails()
      if replaced then
        break
      end
      splice(block, position, #candidate, { statement })
    end
    for k = 2, replaced and 0 or #candidates do
      shrunk = shrink_block(candidates[k], fails) or shrunk
    end
    shrunk = shrunk or replaced
  end
  return shrunk
end

--- Under a lower cap, fewer data are enough to run short of memory.
local function lower_cap(options, fails)
  local cap = options.memory_bytes
  for lower = 2 * BLOCK_BYTES, (cap or 0) - 1, BLOCK_BYTES do
    options.memory_bytes = lower
    if fails() then
      return true
    end
  end
  options.memory_bytes = cap
end

--- Takes out of the program all that `fails()` can do without.
function script.shrink(program, fails)
  for _, key in ipairs { "memory_bytes", "cache_bytes", "check", "trace", "streams" } do
    local value = program.options[key]
    program.options[key] = nil
    if value and not fails() then
      program.options[key] = value
    end
  end
  repeat
  until not (shrink_block(program.statements, fails) or lower_cap(program.options, fails))
end

return script
