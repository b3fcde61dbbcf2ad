-- How every stage gives up: with the script's line and the cause, in the script's own terms.

---@class mf.compiler.Refusal
---@field code string a status name
---@field message string
---@field needs_constant? boolean unrolling a loop may help
---@field loop? mf.compiler.Value the one loop to unroll

local refuse = {}

---@param code string
---@param where string such as "script.lua:12"
---@param format string
function refuse.with_code(code, where, format, ...)
  error({ code = code, message = where .. ": " .. string.format(format, ...) }, 0)
end

---@param where string
---@param format string
function refuse.at(where, format, ...)
  refuse.with_code("compile_error", where, format, ...)
end

---@param where string
---@param format string
function refuse.for_want_of_constant(where, format, ...)
  local message = where .. ": " .. string.format(format, ...)
  error({ code = "compile_error", message = message, needs_constant = true }, 0)
end

--- Gives up on a `for` that is being built, so that it is unrolled instead.
---@param loop mf.compiler.Value
function refuse.unless_unrolled(loop)
  error({ code = "compile_error", message = loop.where .. ": the loop cannot be unrolled",
    loop = loop }, 0)
end

---@param where string
---@param construct string
function refuse.construct(where, construct)
  refuse.at(where, "%s is not supported in a kernel", construct)
end

local NOUNS = {
  number = "a number",
  boolean = "a boolean",
  data = "data",
  token = "a token",
  shape = "a shape",
  table = "a table",
  object = "a table",
  string = "a string",
  text = "a string made on the device",
  expression = "an expression",
  ["function"] = "a function",
  builtin = "a function",
}

--- What a message calls a value, such as "a table (A)".
---@param value mf.compiler.Value
---@return string
function refuse.describe(value)
  if value.kind == "mixed" then
    return "a value that is " .. value.name
  elseif value.kind == "optional" then
    return string.format("a value that is %s or %s, depending on the path (test it first)",
      value.may_be_nil and "nil" or "false", refuse.describe(value[2]))
  end
  local noun = NOUNS[value.kind] or value.kind
  return value.name and string.format("%s (%s)", noun, value.name) or noun
end

--- Text of the script's, made fit for one line of a message.
---@param text string
---@return string
function refuse.printable(text)
  return (string.gsub(text, "%c", "?"))
end

return refuse
