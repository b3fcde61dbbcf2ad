-- A script with twenty different kernels, timed from its process's start to its answer:
-- `twenty.lua twenty device=NAME`.

local mf = require "moonflow"

local ctx = mf.context { device = table.concat(arg, " "):match("device=(%S+)") }
local n = 65536
local x, y = ctx:data("f32", n):fill(1), ctx:data("f32", n)

local FUNCTIONS = { "sin(a)", "cos(a)", "exp(-a * a)", "log(1 + a * a)", "sqrt(1 + a * a)" }
local MIXES = {
  "0.5 * %s + 0.25 * b", "%s / (2 + b * b)", "0.5 * %s * tanh(b) + 0.1", "0.3 * (%s - b) * cos(b)",
}
local SOURCE = [[
  local sin, cos, exp, log = math.sin, math.cos, math.exp, math.log
  local sqrt, tanh = math.sqrt, math.tanh
  return function(i, x, y, n)
    local a, b = x[i], x[n - 1 - i]
    y[i] = %s
  end]]

local expected = { [0] = 1 }
for _, mix in ipairs(MIXES) do
  for _, term in ipairs(FUNCTIONS) do
    local kernel = assert(load(SOURCE:format(mix:format(term))))()
    ctx:parallel_for(n, kernel, x, y, n)
    kernel(0, expected, expected, 1)
    x, y = y, x
  end
end
assert(math.abs(x:slice(0, 1):get()[1] / expected[0] - 1) < 1e-4, "the script's answer is wrong")
print("@")
io.flush()
