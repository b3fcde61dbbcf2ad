-- usage: luajit random.lua FILE ROUNDS
-- Saves random graphs over tiles of data and of temps that share memory, and compares what each
-- does with what its loaded copy does. Under $MOONFLOW_CPU_SEED a lost edge shows.
local mf = require "moonflow"

local ctx, random = mf.context(), math.random
local SIDE, WIDE = 8, 12000 -- a few wide temps are enough for the arena to share memory
local module = mf.module [[
  #define EACH for (int i = 0; i < rows; i++) for (int j = 0; j < columns; j++)
  __global__ void mix(unsigned *to, int to_step, const unsigned *from, int from_step, int rows,
                      int columns) {
    EACH to[i * to_step + j] = 31 * to[i * to_step + j] + from[i * from_step + j];
  }
  __global__ void start(unsigned *to, int step, int rows, int columns, unsigned value) {
    EACH to[i * step + j] = value++;
  }
  __global__ void test(int *flag, const unsigned *from) { *flag = *from & 4; }]]

local function tile(pool, rows, columns)
  local data = pool[random(#pool)]
  return data:view({ random(0, SIDE - rows), rows }, { random(0, SIDE - columns), columns })
end

local function start(data)
  ctx:launch(module:kernel "start", 1, data:write(), data.strides[1], data.shape[1],
    math.min(data.shape[2], SIDE), random(1000))
  return data
end

local function record(outer, depth)
  local pool = { unpack(outer) }
  local function inner() record(pool, depth + 1) end
  for _ = 1, random(2, 7) do
    local choice, rows, columns = random(depth < 2 and 9 or 6), random(SIDE), random(SIDE)
    if choice <= 3 then
      local to, from = tile(pool, rows, columns), tile(pool, rows, columns)
      ctx:launch(module:kernel "mix", 1, to, to.strides[1], from, from.strides[1], rows, columns)
    elseif choice == 4 then
      start(tile(pool, rows, columns))
    elseif choice <= 6 then
      pool[#pool + 1] = start(ctx:temp("u32", SIDE, random(2) == 1 and SIDE or WIDE))
    elseif choice == 7 then
      ctx:scope(inner)
    elseif choice == 8 then
      ctx:loop(random(2) == 1 and 2 or 37, inner)
    else
      local flag = ctx:temp("i32")
      ctx:launch(module:kernel "test", 1, flag:write(), tile(pool, 1, 1))
      ctx:branch(flag, inner, inner)
    end
  end
end

local function text_of(data)
  return table.concat(data:reshape(#data):get(), " ")
end

for seed = 1, tonumber(arg[2]) do
  math.randomseed(seed)
  local named, pool = {}, {}
  for k, name in ipairs { "a", "b", "c" } do
    pool[k] = start(ctx:data("u32", SIDE, SIDE))
    named[name] = pool[k]
  end
  local graph = ctx:record(function() record(pool, 0) end)
  graph:save(arg[1], named)
  local loaded, data = ctx:load_graph(arg[1])
  for _ = 1, 2 do
    graph:launch()
    loaded:launch()
  end
  for name, original in pairs(named) do
    assert(text_of(original) == text_of(data[name]), "seed " .. seed .. " differs in " .. name)
  end
end
ctx:finalize()
