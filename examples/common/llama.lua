-- Greedy decoding of a Llama model, one token at a time. The weights are bf16 and all else is f32.
-- A weight of every layer is in one array, so a device loop runs the layers with six kernels.
local json = require "dkjson"
local mf = require "moonflow"

---@class examples.Llama
---@field ctx moonflow.Context
---@field config table as in config.json
---@field weights table<string, moonflow.Data>
local Llama = {}
Llama.__index = Llama

---The shape of HuggingFaceTB/SmolLM2-135M-Instruct.
Llama.SMOLLM2 = { vocab_size = 49152, hidden_size = 576, intermediate_size = 1536,
  num_hidden_layers = 30, num_attention_heads = 9, num_key_value_heads = 3, head_dim = 64,
  rms_norm_eps = 1e-5, rope_theta = 1e5, tie_word_embeddings = true }

Llama.WEIGHTS = { "head", "embedding", "attention_norm", "qkv", "output", "mlp_norm", "gate", "up",
  "down", "final_norm" }

local function check(condition, format, ...)
  return condition or error(format:format(...), 0)
end

local function read_config(path)
  local file, problem = io.open(path, "rb")
  local text = check(file, "%s", problem):read("*a") or ""
  local config, _, reason = json.decode(text)
  assert(file):close()
  check(type(config) == "table", "%s is not JSON: %s", path, reason or "no object")
  local rope = config.rope_parameters or config.rope_scaling or { rope_type = "default" }
  config.rope_type = rope.rope_type or rope.type
  for key, wanted in pairs { model_type = "llama", hidden_act = "silu", rope_type = "default",
    attention_bias = false, mlp_bias = false } do
    check((config[key] or false) == wanted, "%s: %s is %s, but only Llama models with SiLU, plain "
      .. "rotary positions and no biases are supported", path, key, json.encode(config[key]))
  end
  config.rope_theta = rope.rope_theta or config.rope_theta or 1e4
  config.num_key_value_heads = config.num_key_value_heads or config.num_attention_heads
  for key, example in pairs(Llama.SMOLLM2) do
    check(type(config[key]) == "number" and config[key] > 0 or example == true
      or key == "head_dim" and not config[key], "%s: %s must be a positive number", path, key)
  end
  config.head_dim = config.head_dim or math.floor(config.hidden_size / config.num_attention_heads)
  return config
end

---Makes the weights. `fill(part, name)` gives its values to each tensor of a checkpoint.
local function new(ctx, config, fill)
  local width, inner = config.hidden_size, config.intermediate_size
  local layers = config.num_hidden_layers
  local q = config.num_attention_heads * config.head_dim
  local kv = config.num_key_value_heads * config.head_dim
  local weights = { qkv = ctx:data("bf16", layers, q + 2 * kv, width) }
  local function fill_layers(name, part_of)
    for layer = 0, layers - 1 do
      fill(part_of(layer), ("model.layers.%d.%s.weight"):format(layer, name))
    end
  end
  local function stack(name, ...)
    local all = ctx:data("bf16", layers, ...)
    fill_layers(name, function(layer) return all:at(layer) end)
    return all
  end
  local function single(name, ...)
    local data = ctx:data("bf16", ...)
    fill(data, name .. ".weight")
    return data
  end
  for name, rows in pairs { q_proj = { 0, q }, k_proj = { q, kv }, v_proj = { q + kv, kv } } do
    fill_layers("self_attn." .. name, function(layer)
      return weights.qkv:at(layer):slice(rows[1], rows[2])
    end)
  end
  weights.attention_norm = stack("input_layernorm", width)
  weights.output = stack("self_attn.o_proj", width, q)
  weights.mlp_norm = stack("post_attention_layernorm", width)
  weights.gate = stack("mlp.gate_proj", inner, width)
  weights.up = stack("mlp.up_proj", inner, width)
  weights.down = stack("mlp.down_proj", width, inner)
  weights.final_norm = single("model.norm", width)
  weights.embedding = single("model.embed_tokens", config.vocab_size, width)
  weights.head = config.tie_word_embeddings and weights.embedding
    or single("lm_head", config.vocab_size, width)
  return setmetatable({ ctx = ctx, config = config, weights = weights }, Llama)
end

---@param ctx moonflow.Context
---@param folder string with config.json and model.safetensors
---@return examples.Llama
function Llama.load(ctx, folder)
  local config, path = read_config(folder .. "/config.json"), folder .. "/model.safetensors"
  local tensors = ctx:load(path)
  return new(ctx, config, function(part, name)
    local tensor = check(type(tensors) == "table" and tensors[name], "%s has no %s", path, name)
    local shape, wanted = table.concat(tensor.shape, " x "), table.concat(part.shape, " x ")
    check(shape == wanted, "%s is %s, but config.json makes it %s", name, shape, wanted)
    part:copy(tensor.type == "bf16" and tensor or tensor:cast("bf16"))
    tensor:free()
  end)
end

---@param ctx moonflow.Context
---@param config table
---@return examples.Llama
function Llama.random(ctx, config)
  local model = new(ctx, config, function() end)
  for seed, name in ipairs(Llama.WEIGHTS) do
    local flat = model.weights[name]:reshape(#model.weights[name])
    local mean = name:find("norm") and 1 or 0
    ctx:parallel_for(#flat, function(i) flat[i] = mean + (mf.rng(seed, i):uniform() - 0.5) / 4 end)
  end
  return model
end

local function dot(a, b)
  local sum = 0
  for j = 0, #a - 1 do sum = sum + a[j] * b[j] end
  return sum
end

---Makes the function that submits a generation. That keeps the first `known[0]` of `tokens` and
---appends to them, until the text ends or `tokens` is full. `known` is then the new length.
---@param tokens moonflow.Data of i32
---@param known moonflow.Data an i32 scalar
---@return function
---@return moonflow.Data state what the layers made of the last token that they read
function Llama:generator(tokens, known)
  local ctx, config, w, length = self.ctx, self.config, self.weights, #tokens
  local width, inner, size = config.hidden_size, config.intermediate_size, config.head_dim
  local heads, kv_heads, half = config.num_attention_heads, config.num_key_value_heads, size / 2
  local epsilon, group, scale = config.rms_norm_eps, heads / kv_heads, size ^ -0.5
  local ends = type(config.eos_token_id) == "table" and config.eos_token_id
    or { config.eos_token_id }

  -- For each layer and position: the heads of the queries, then of the keys, then of the values.
  local cache = ctx:zeros("f32", config.num_hidden_layers, length, heads + 2 * kv_heads, size)
  local turns = ctx:data(mf.complex64, length, half)
  ctx:parallel_for(turns.shape, mf.exact(function(t, d)
    local angle = t * config.rope_theta ^ (-d / half)
    turns[t][d] = mf.complex64(math.cos(angle), math.sin(angle))
  end))
  local x, hidden = ctx:data("f32", width), ctx:data("f32", inner)
  local scores = ctx:data("f32", kv_heads, group, length)
  local mixed = ctx:data("f32", kv_heads, group, size)
  local joined, best, ended = mixed:reshape(#mixed), ctx:scalar("i32"), ctx:scalar("i32")

  -- Two rows of weights times x, after its RMS norm.
  local function project(norm, first, second)
    local a, b, squares = 0, 0, 0
    for j = 0, width - 1 do
      local value = x[j] * norm[j]
      a, b, squares = a + first[j] * value, b + second[j] * value, squares + x[j] * x[j]
    end
    local inverse = 1 / math.sqrt(squares / width + epsilon)
    return a * inverse, b * inverse
  end

  local function attend(position, layer)
    ctx:parallel_for({ heads + 2 * kv_heads, half }, function(h, d)
      local l, t, row = layer[0], position[0], h * size + d
      local turn = h < heads + kv_heads and turns[t][d] or mf.complex64(1)
      local pair = mf.complex64(project(w.attention_norm[l], w.qkv[l][row], w.qkv[l][row + half]))
      local z = turn * pair
      cache[l][t][h][d], cache[l][t][h][d + half] = z.re, z.im
    end)
    ctx:parallel_for(scores.shape, function(h, g, t)
      local past = cache[layer[0]]
      scores[h][g][t] = scale * dot(past[position[0]][h * group + g], past[t][heads + h])
    end)
    ctx:parallel_for(mixed.shape, function(h, g, d)
      local past, last, top, sum, total = cache[layer[0]], position[0], -math.huge, 0, 0
      for t = 0, last do top = math.max(top, scores[h][g][t]) end
      for t = 0, last do
        local weight = math.exp(scores[h][g][t] - top)
        sum, total = sum + weight * past[t][heads + kv_heads + h][d], total + weight
      end
      mixed[h][g][d] = sum / total
    end)
    ctx:parallel_for(width, function(i) x[i] = x[i] + dot(w.output[layer[0]][i], joined) end)
  end

  local function feed_forward(layer)
    ctx:parallel_for(inner, function(i)
      local l = layer[0]
      local gate, up = project(w.mlp_norm[l], w.gate[l][i], w.up[l][i])
      hidden[i] = gate / (1 + math.exp(-gate)) * up
    end)
    ctx:parallel_for(width, function(i) x[i] = x[i] + dot(w.down[layer[0]][i], hidden) end)
  end

  local function step(position)
    ctx:parallel_for(width, function(i) x[i] = w.embedding[tokens[position[0]]][i] end)
    ctx:loop(config.num_hidden_layers, function(layer)
      attend(position, layer)
      feed_forward(layer)
    end)
    -- The last norm's divisor is the same for all logits, so it cannot change the choice.
    ctx:reduce(best, "argmax", config.vocab_size, function(v)
      local logit = 0
      for j = 0, width - 1 do logit = logit + w.head[v][j] * (x[j] * w.final_norm[j]) end
      return logit
    end)
    ctx:parallel_for(1, function()
      ended[0] = 0
      if position[0] + 1 == known[0] then
        tokens[known[0]], known[0] = best[0], known[0] + 1
        for _, id in ipairs(ends) do
          if best[0] == id then ended[0] = 1 end
        end
      end
    end)
  end

  return function() ctx:loop_until(step, ended, { max = length - 1 }) end, x
end

---The generator as a graph.
---@param tokens moonflow.Data
---@param known moonflow.Data
---@return moonflow.Graph
function Llama:record(tokens, known)
  return self.ctx:record((self:generator(tokens, known)))
end

return Llama
