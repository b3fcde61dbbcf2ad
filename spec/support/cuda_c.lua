-- Runs a CUDA C kernel whose one parameter is `double *out`, and gives what it left there.
local mf = require "moonflow"

local cuda_c = {}

--- `launch` is a launch config, plus `count` (elements of `out`; default: a block's threads),
--- `kernel` (a name; default "k") and `options` (the compiler's).
function cuda_c.run(device, source, launch)
  local kernel = mf.kernel(source, launch.kernel or "k", launch.options or {})
  local ctx = mf.context { device = device }
  local ok, result = pcall(function()
    local out = ctx:zeros("f64", launch.count or launch.block)
    local config = { grid = launch.grid or 1, block = launch.block, shared = launch.shared }
    ctx:launch(kernel, config, out)
    return out:get()
  end)
  ctx:finalize()
  assert(ok, result)
  return result
end

--- The list of `value(i)` for i from 0 to count - 1.
function cuda_c.tabulate(count, value)
  local list = {}
  for i = 0, count - 1 do
    list[i + 1] = value(i)
  end
  return list
end

--- Evaluates `cases`, a list of {C expression, expected value}, in each thread of one block, where
--- `t` is the thread's index. An expected value may be a function of `t`. Returns what was expected
--- and what was found, keyed by expression. `setting` may have `block` (default 1), `before` (text
--- ahead of the kernel), `first` (statements ahead of the cases) and `options`.
function cuda_c.evaluate(device, cases, setting)
  local block = setting.block or 1
  local lines = {
    setting.before or "",
    "__global__ void k(double *out) { int t = threadIdx.x;",
    setting.first or "",
  }
  for i, case in ipairs(cases) do
    lines[#lines + 1] = ("out[%d + t] = (%s);"):format((i - 1) * block, case[1])
  end
  local out = cuda_c.run(device, table.concat(lines, "\n") .. "\n}",
    { block = block, count = #cases * block, options = setting.options })
  local expected, found = {}, {}
  for i, case in ipairs(cases) do
    local value = case[2]
    expected[case[1]] = cuda_c.tabulate(block, function(t)
      return type(value) == "function" and value(t) or value
    end)
    found[case[1]] = { unpack(out, (i - 1) * block + 1, i * block) }
  end
  return expected, found
end

return cuda_c
