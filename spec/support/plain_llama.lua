-- A Llama model in plain Lua and doubles, as the papers describe it, to check examples/llm.lua.
local plain_llama = {}

local function multiply(matrix, vector)
  local result = {}
  for i, row in ipairs(matrix) do
    result[i] = 0
    for j, value in ipairs(row) do result[i] = result[i] + value * vector[j] end
  end
  return result
end

local function normalize(vector, gains, epsilon)
  local result, mean = {}, multiply({ vector }, vector)[1] / #vector
  for j, value in ipairs(vector) do result[j] = gains[j] * value / math.sqrt(mean + epsilon) end
  return result
end

local function add(vector, other)
  for j, value in ipairs(other) do vector[j] = vector[j] + value end
end

-- Cuts a vector into heads, and rotates them for a position.
local function heads_of(config, vector, position)
  local heads, size = {}, config.head_dim
  for h = 1, #vector / size do
    local head = { unpack(vector, (h - 1) * size + 1, h * size) }
    for d = 1, size / 2 do
      local angle = position / config.rope_theta ^ (2 * (d - 1) / size)
      local a, b, cos, sin = head[d], head[d + size / 2], math.cos(angle), math.sin(angle)
      head[d], head[d + size / 2] = a * cos - b * sin, b * cos + a * sin
    end
    heads[h] = head
  end
  return heads
end

local function attend(queries, past)
  local result = {}
  for h, query in ipairs(queries) do
    local shared, weights, total = math.ceil(h * #past[1].keys / #queries), {}, 0
    for t, seen in ipairs(past) do
      weights[t] = math.exp(multiply({ query }, seen.keys[shared])[1] / math.sqrt(#query))
      total = total + weights[t]
    end
    for d = 1, #query do
      local sum = 0
      for t, seen in ipairs(past) do sum = sum + weights[t] / total * seen.values[shared][d] end
      result[#result + 1] = sum
    end
  end
  return result
end

local function run_layer(config, weight, x, past)
  local normal = normalize(x, weight "input_layernorm", config.rms_norm_eps)
  local queries = heads_of(config, multiply(weight "self_attn.q_proj", normal), #past)
  past[#past + 1] = {
    keys = heads_of(config, multiply(weight "self_attn.k_proj", normal), #past),
    values = heads_of(config, multiply(weight "self_attn.v_proj", normal), 0),
  }
  add(x, multiply(weight "self_attn.o_proj", attend(queries, past)))
  normal = normalize(x, weight "post_attention_layernorm", config.rms_norm_eps)
  local hidden = multiply(weight "mlp.up_proj", normal)
  for i, gate in ipairs(multiply(weight "mlp.gate_proj", normal)) do
    hidden[i] = hidden[i] * gate / (1 + math.exp(-gate))
  end
  add(x, multiply(weight "mlp.down_proj", hidden))
end

--- The `count` ids that follow the prompt. `tensors` are nested tables, by a checkpoint's names.
function plain_llama.decode(config, tensors, prompt, count)
  local text, pasts = { unpack(prompt) }, {}
  for position = 1, #prompt + count - 1 do
    local x = { unpack(tensors["model.embed_tokens.weight"][text[position] + 1]) }
    for layer = 0, config.num_hidden_layers - 1 do
      pasts[layer] = pasts[layer] or {}
      run_layer(config, function(name)
        return tensors[("model.layers.%d.%s.weight"):format(layer, name)]
      end, x, pasts[layer])
    end
    local head = tensors[config.tie_word_embeddings and "model.embed_tokens.weight"
      or "lm_head.weight"]
    local logits = multiply(head, normalize(x, tensors["model.norm.weight"], config.rms_norm_eps))
    local best = 1
    for v, logit in ipairs(logits) do best = logit > logits[best] and v or best end
    text[position + 1] = text[position + 1] or best - 1
  end
  return { unpack(text, #prompt + 1) }
end

return plain_llama
