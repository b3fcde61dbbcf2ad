-- Greedy decoding of a language model such as HuggingFaceTB/SmolLM2-135M-Instruct, from its own
-- config.json and model.safetensors. The whole generation is one loop on the device, whose kernels
-- are in common/llama.lua. It prints the new token ids: N of them, or fewer if the text ends.
-- It needs dkjson (Debian's lua-dkjson). With --save=FILE it also writes the model, the prompt
-- and the loop as a graph that saved/run.c can run.
--
--     luajit examples/llm.lua [--tokens=N] FOLDER IDS...
--     luajit examples/llm.lua [--tokens=N] --random       that model's shape, with random weights
package.path = (arg[0]:match("^.*/") or "") .. "?.lua;" .. package.path
local mf = require "moonflow"
local Llama = require "common.llama"
local program = require "common.program"

local count, saved = program.option("tokens") or "64", program.option("save")
program.check(count:find("^0*[1-9]%d*$"), "N must be a whole number from 1 on, not '%s'", count)
local random = arg[1] == "--random"
program.check(random or arg[2], "usage: llm.lua [--tokens=N] FOLDER IDS... | --random")

local ctx = program.try(mf.context, { math = "fast" })
local model = random and Llama.random(ctx, Llama.SMOLLM2) or program.try(Llama.load, ctx, arg[1])

local prompt, vocabulary = {}, model.config.vocab_size
for word in (arg[2] and table.concat(arg, " ", 2) or "1"):gmatch("[^%s,%[%]]+") do
  program.check(word:find("^%d+$") and tonumber(word) < vocabulary,
    "a token id must be a whole number from 0 to %d, not '%s'", vocabulary - 1, word)
  prompt[#prompt + 1] = tonumber(word)
end
local length, longest = #prompt + tonumber(count), model.config.max_position_embeddings or math.huge
program.check(#prompt > 0, "the prompt needs at least one token id")
program.check(length <= longest, "the model takes %.0f tokens in all, not %.0f", longest, length)

local tokens, known = program.try(ctx.zeros, ctx, "i32", length), ctx:scalar("i32")
tokens:slice(0, #prompt):set(prompt)
local generate = program.try(model.record, model, tokens, known)
if saved then
  program.try(generate.save, generate, saved, { tokens = tokens, known = known:set(#prompt) })
end

-- With --random, the launch that is timed follows one whose kernels are already the final ones.
local seconds
for _ = 1, random and ctx.device:find("^cuda") and 3 or 1 do
  known:set(#prompt)
  ctx:sync()
  local started = program.now()
  generate:launch()
  length = known:get() --[[@as integer]]
  seconds = program.now() - started
end
print("device: " .. ctx.device)
print("tokens: " .. table.concat(tokens:get() --[[@as table]], " ", #prompt + 1, length))
print(("time per token: %.3f ms"):format(1e3 * seconds / (length - 1)))
ctx:finalize()
