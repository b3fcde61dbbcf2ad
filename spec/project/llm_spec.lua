-- examples/llm.lua, on a tiny model beside plain Lua, and on a real one beside transformers.
local mf = require "moonflow"
local find_python = require "spec.support.python"
local plain_llama = require "spec.support.plain_llama"
local programs = require "spec.support.programs"
local support = require "spec.support.backends"

local TINY = { model_type = "llama", hidden_act = "silu", vocab_size = 97, hidden_size = 48,
  intermediate_size = 68, num_hidden_layers = 3, num_attention_heads = 6, num_key_value_heads = 2,
  head_dim = 12, rms_norm_eps = 1e-5, rope_theta = 100, max_position_embeddings = 64,
  tie_word_embeddings = false }
local SHAPES = { input_layernorm = { 48 }, post_attention_layernorm = { 48 },
  ["self_attn.q_proj"] = { 72, 48 }, ["self_attn.k_proj"] = { 24, 48 },
  ["self_attn.v_proj"] = { 24, 48 }, ["self_attn.o_proj"] = { 48, 72 },
  ["mlp.gate_proj"] = { 68, 48 }, ["mlp.up_proj"] = { 68, 48 }, ["mlp.down_proj"] = { 48, 68 } }
local PROMPT, COUNT = { 5, 0, 96, 41 }, 36

-- "What is the capital of France?", as a chat for SmolLM2.
local QUESTION = "1 4093 198 1780 314 260 3575 282 4649 47 2 198 1 520 9531 198"

local folder, tensors

local function random_tensor(ctx, seed, shape)
  local rng, values = mf.rng(seed, 0), {}
  for k = 1, shape[1] * (shape[2] or 1) do
    values[k] = shape[2] and 0.2 * rng:normal() or 0.5 + rng:uniform()
  end
  return ctx:data("bf16", shape):set(values)
end

setup(function()
  local ctx, data = mf.context { device = "cpu" }, {}
  local shapes = { ["model.embed_tokens"] = { 97, 48 }, lm_head = { 97, 48 },
    ["model.norm"] = { 48 } }
  for name, shape in pairs(SHAPES) do
    for layer = 0, TINY.num_hidden_layers - 1 do
      shapes[("model.layers.%d.%s"):format(layer, name)] = shape
    end
  end
  folder, tensors = programs.new_folder(), {}
  for name, shape in pairs(shapes) do
    local seed = 0
    for k = 1, #name do seed = (31 * seed + name:byte(k)) % 2 ^ 31 end
    data[name .. ".weight"] = random_tensor(ctx, seed, shape)
    tensors[name .. ".weight"] = data[name .. ".weight"]:get()
  end
  ctx:save(folder .. "/model.safetensors", data)
  ctx:finalize()
end)

teardown(function()
  programs.remove(folder)
end)

-- Writes config.json as an editor on Windows would, and returns what it holds.
local function configure(changes)
  local config, lines = changes or {}, { '"pad_token_id": null' }
  for key, value in pairs(TINY) do
    if config[key] == nil then config[key] = value end
  end
  for key, value in pairs(config) do
    lines[#lines + 1] = (type(value) == "table" and '"%s": ' .. value[1]
      or type(value) == "string" and '"%s": "%s"' or '"%s": %s'):format(key, tostring(value))
  end
  programs.write(folder .. "/config.json", "\239\187\191{" .. table.concat(lines, ",\r\n") .. "}")
  return config
end

local function llm(device, ...)
  return { device = device, "luajit", "examples/llm.lua", ... }
end

local function decoded(device, ...)
  local output, errors = programs.succeed(llm(device, ...))
  assert.equal("", errors)
  assert.matches("^device: " .. device .. ":0\n.*\ntime per token: [%d.]+ ms\n$", output)
  return output:match("\ntokens: ([%d ]+)\n")
end

support.describe("llm.lua", function(device)
  local function tiny()
    return decoded(device, "--tokens=" .. COUNT, folder, unpack(PROMPT))
  end

  it("decodes as plain Lua does, with and without tied embeddings", function()
    for _, tied in ipairs { false, true } do
      local config = configure { tie_word_embeddings = tied }
      assert.equal(table.concat(plain_llama.decode(config, tensors, PROMPT, COUNT), " "), tiny())
    end
  end)

  it("stops at the end of the text, but not in the prompt", function()
    local expected = plain_llama.decode(TINY, tensors, PROMPT, 3)
    configure { eos_token_id = { ("[%d, %d]"):format(PROMPT[2], expected[3]) } }
    assert.equal(table.concat(expected, " "), tiny())
  end)

  it("saves a graph with which a C program, without a compiler, gives the same ids", function()
    configure()
    local file = folder .. "/tiny.mfg"
    local ids = decoded(device, "--save=" .. file, "--tokens=" .. COUNT, folder, unpack(PROMPT))
    local output = programs.succeed { "CXX=none", "XDG_CACHE_HOME=" .. folder, device = device,
      programs.build .. "/examples/run_saved", file, "tokens" }
    assert.equal(table.concat(PROMPT, " ") .. " " .. ids, output:match("\ntokens: ([%d ]+)\n"))
  end)

  it("gives the ids of transformers for a real model", function()
    local model = os.getenv("MOONFLOW_LLM")
    local python = model and find_python("import torch, transformers")
    if not python then
      pending("needs transformers, and MOONFLOW_LLM set to a folder with SmolLM2-135M-Instruct")
    end
    local peer = { python, "spec/support/llama_peer.py", model, 48 }
    for id in QUESTION:gmatch("%d+") do peer[#peer + 1] = id end
    assert.equal(programs.succeed(peer), decoded(device, "--tokens=48", model, QUESTION) .. "\n")
  end)
end)

describe("llm.lua", function()
  local function refuses(cause, ...)
    local status, output, errors = programs.run(llm("cpu", ...))
    assert.matches("^llm.lua: [^\n]*" .. cause .. "[^\n]*\n$", errors)
    assert.same({ 1, "" }, { status, output })
  end

  it("names in one line what is wrong with its arguments", function()
    configure()
    refuses("usage", folder)
    refuses("N must be a whole number", "--tokens=0", folder, 1)
    refuses("at least one token id", folder, "[]")
    refuses("takes 64 tokens in all, not 65", folder, 1)
    for _, id in ipairs { "97", "-1", "1.5", "cat" } do
      refuses("from 0 to 96, not '" .. id:gsub("%p", "%%%0"), folder, 1, id)
    end
  end)

  it("names in one line what is wrong with a folder", function()
    refuses("missing/config.json: No such file", folder .. "/missing", 1)
    for cause, changes in pairs {
      ['model_type is "gpt2", but only Llama'] = { model_type = "gpt2" },
      ['rope_type is "linear"'] = { rope_scaling = { '{"type": "linear", "factor": 2}' } },
      ["hidden_size must be a positive"] = { hidden_size = "wide" },
      ["has no model.layers.3"] = { num_hidden_layers = 4 },
      ["is 68 x 48, but config.json makes it 64 x 48"] = { intermediate_size = 64 },
      ["is not JSON"] = { vocab_size = { "" } },
    } do
      configure(changes)
      refuses(cause, folder, 1)
    end
  end)
end)
