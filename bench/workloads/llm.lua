-- The model of examples/llm.lua, with the weights and the text of peers/llama.py. All of the text
-- but its last token is given, so that rounding cannot lead the two apart. A step does the same
-- work either way.

local as_workloads = require "bench.workloads.program"

local FOLDER = debug.getinfo(1, "S").source:match("^@(.*)/")
local Llama = dofile(FOLDER .. "/../../examples/common/llama.lua")

local function llm(setting, job)
  local ctx, model = setting.ctx, Llama.random(setting.ctx, Llama.SMOLLM2)
  for seed, name in ipairs(Llama.WEIGHTS) do
    local weight, mean = model.weights[name], name:find("norm") and 1 or 0
    local values = setting:uniform("f32", weight.shape, seed, mean - 1 / 32, mean + 1 / 32)
    weight:copy(values:cast("bf16"))
    values:free()
  end
  local tokens, known = ctx:data("i32", job.n + 1), ctx:scalar("i32")
  ctx:parallel_for(#tokens, function(t) tokens[t] = 97 * t % Llama.SMOLLM2.vocab_size end)
  local generate, state = model:generator(tokens, known)
  return state, function()
    known:fill(job.n)
    generate()
  end, function() return job.n end
end

return as_workloads { llm = llm }
