-- Random device loops of Lua kernels on floats, which must give the same bits as one kernel as they
-- do with the passes off.
--   luajit spec/support/random_loops.lua FIRST_SEED COUNT [MOST_ELEMENTS]
-- It prints the shape of each loop's kernel, or the program that fails.
local ffi = require "ffi"
local mf = require "moonflow"
local Draw = require "spec.model.draw"

local HEAD = [[
local ctx, mf = ...
local n, rows, columns, real = %d, %d, %d, %q
local all = {}
local function new(type, ...)
  local data = ctx:data(type, ...)
  local flat, k = data:reshape(#data), #all + 1
  ctx:parallel_for(#flat, function(i) flat[i] = (i * 37 + k * 11) %% 101 / 64 end)
  all[k] = data
  return data
end
local a, b, c = new(real, n), new(real, n), new(real, n)
local s1, s2, s3 = new(real), new(real), new(real)
local u, v, t = new(real, rows, columns), new(real, rows, columns), new(real, columns, rows)
local row, column, few = new(real, rows), new(real, columns), new(real, 4)
local bins, flag, fixed = new("i32", 16), new("i32"), new(real, n)
local function body(step)
%s
end
return all, function() all[#all + 1] = %s end]]

-- X and Y are different vectors, G and H different grids, and S and R different scalars.
local STATEMENTS = {
  "ctx:parallel_for(n, function(i) X[i] = X[i] / 3 + Y[i] / 2 + fixed[i] end)",
  "ctx:parallel_for(n, function(i) X[i] = Y[i] / 2 + S[0] % 1 end)",
  "ctx:parallel_for(n, function(i) X[i] = X[i] / 2 + Y[n - 1 - i] / 3 end)",
  "ctx:parallel_for(n, function(i) X[i] = Y[(i * 7 + step[0]) % n] / 2 + 1 end)",
  "ctx:parallel_for(mf.box { 1, n }, function(i) X[i] = X[i] / 2 + Y[i - 1] / 3 end)",
  "ctx:reduce(S, 'sum', n, function(i) return X[i] * Y[i] / n end)",
  "ctx:reduce(S, 'max', n, function(i) return X[i] - Y[n - 1 - i] end)",
  "ctx:reduce(S, 'sum', n, function(i) X[i] = X[i] / 2 + R[0] % 1 return X[i] / n end)",
  "ctx:reduce(few:at(1), 'min', n, function(i) return X[i] + few[0] end)",
  "ctx:reduce(S, 'sum', n, function(i) return X[i] / n end) "
    .. "ctx:reduce(R, 'product', n, function(i) return 1 + Y[i] / n / 8 end)",
  "do local z = ctx:temp(real, n) ctx:parallel_for(n, function(i) z[i] = Y[i] / 3 end) "
    .. "ctx:parallel_for(n, function(i) X[i] = z[i] + 1 end) end",
  "do local z = ctx:temp(real, n):copy(X) "
    .. "ctx:parallel_for(n, function(i) X[i] = z[(i + 300) % n] / 2 + 1 end) end",
  "do local old = ctx:temp(real):copy(S) "
    .. "ctx:parallel_for(1, function() S[0] = R[0] / 2 R[0] = old[0] + 1 end) end",
  "X:slice(1, n - 1):copy(Y:slice(0, n - 1))",
  "ctx:parallel_for(1, function() S[0] = S[0] / 2 + R[0] / 3 + step[0] end)",
  "ctx:parallel_for(1, function() S[0] = X[n - 1] + few[1] end)",
  "ctx:parallel_for(1, function() X[n - 1], few[0] = S[0] % 3, R[0] % 2 end)",
  "ctx:parallel_for(1, function() S[0] = X[step[0] % 2] end)",
  "flag:fill(0) ctx:parallel_for(n, function(i) if X[i] > 1.2 then flag[0] = 1 end end)",
  "ctx:parallel_for(n, function(i) mf.atomic_add(bins, math.floor(X[i] * 50) % 16, 1) end) "
    .. "ctx:parallel_for(1, function() S[0] = bins[3] % 5 end)",
  "ctx:scan(X, 'sum', n, function(i) return Y[i] / n end)",
  "ctx:reduce(S, 'sum', mf.box({ 1, rows - 1 }, { 1, columns - 1 }), function(i, j) "
    .. "G[i][j] = (H[i - 1][j] + H[i + 1][j] + H[i][j - 1] + H[i][j + 1]) / 5 + 1 "
    .. "return G[i][j] / rows / columns end)",
  "ctx:parallel_for(G.shape, function(i, j) G[i][j] = H[i][j] / 2 + row[i] % 1 end)",
  "ctx:parallel_for(t.shape, function(j, i) t[j][i] = G[i][j] end) "
    .. "ctx:parallel_for(H.shape, function(i, j) H[i][j] = t[j][i] / 2 + 1 end)",
  "ctx:parallel_for(rows, function(i) local sum = 0 "
    .. "for j = 0, columns - 1 do sum = sum + G[i][j] * (column[j] % 1) end "
    .. "row[i] = sum / columns end)",
  "ctx:parallel_for(columns, function(j) local sum = 0 "
    .. "for i = 0, rows - 1 do sum = sum + G[i][j] end column[j] = sum / rows + row[0] % 1 end)",
  "ctx:reduce(S, 'sum', rows, function(i) local most = 0 "
    .. "for j = 0, columns - 1 do most = math.max(most, G[i][j]) end return most / rows end)",
  "ctx:parallel_for(2, function(k) local sum = 0 "
    .. "for i = 0, n - 1 do sum = sum + X[i] end few[k + 2] = sum / n end)",
}

local function fill_in(draw, text)
  local names = {}
  for pair, options in pairs { XY = { "a", "b", "c" }, GH = { "u", "v" } } do
    local first = (draw.seed + draw.turn) % #options + 1
    names[pair:sub(1, 1)], names[pair:sub(2)] = options[first], options[first % #options + 1]
  end
  local first = draw:between(1, 3)
  names.S, names.R = "s" .. first, "s" .. first % 3 + 1
  draw.turn = draw.turn + draw:between(0, 2)
  return (text:gsub("%f[%w]%u%f[%W]", names))
end

local function block(draw, depth)
  local lines = {}
  for k = 1, draw:between(1, depth == 0 and 6 or 2) do
    lines[k] = fill_in(draw, draw:pick(STATEMENTS))
    if depth < 2 and draw.brackets < 3 and draw:chance(18) then
      draw.brackets = draw.brackets + 1
      lines[k] = fill_in(draw, draw:pick {
        "ctx:loop(2, function(step)\n%s\nend)",
        "ctx:loop_while(function() return S[0] %% 1 < 0.7 end, function()\n%s\nend, { max = 2 })",
        "ctx:branch(function() return step[0] %% 2 == 0 end, function()\n%s\nend)",
        "ctx:branch(flag, function()\n%s\nend, function()\n%s\nend)",
      }):format(block(draw, depth + 1), block(draw, depth + 1))
    end
  end
  return table.concat(lines, "\n")
end

local function draw_program(seed, most)
  local draw = Draw.new(seed)
  draw.seed, draw.turn, draw.brackets = seed, 0, 0
  local n = draw:between(3, math.min(most, draw:pick { 250, 500, 1200, 9000, most }))
  local rows = draw:between(3, math.max(3, math.floor(draw:pick { n / 40, math.sqrt(n) })))
  return HEAD:format(n, rows, math.max(3, math.floor(n / rows)), draw:pick { "f32", "f64" },
    block(draw, 0), draw:pick {
      "ctx:loop_while(function() return s1[0] == s1[0] end, body, { max = 3 })",
      "ctx:loop_until(body, function() return s2[0] % 1 < 0.2 end, { max = 4 })",
    }), draw:pick { "exact", "fast" }
end

--- The bytes of all data after two launches, and the loop's mapping.
local function run(source, math, optimize)
  local ctx = mf.context { math = math, optimize = optimize, warnings = "off" }
  local all, submit = assert(loadstring(source, "=program"))(ctx, mf)
  local graph, mapping = ctx:record(submit), "left alone"
  graph:launch()
  for _, row in ipairs(ctx:profile(function() graph:launch() end)) do
    mapping = row.mapping:match("as one kernel, (.*)") or mapping
  end
  for k, data in ipairs(all) do
    local memory = ffi.new("double[?]", #data)
    data:get(ffi.cast(({ f32 = "float *", f64 = "double *", i32 = "int *" })[data.type]
      or "int64_t *", memory))
    all[k] = ffi.string(memory, 8 * #data)
  end
  ctx:finalize()
  return all, mapping
end

local first, count, most = tonumber(arg[1]), tonumber(arg[2]), tonumber(arg[3] or 1500)
for seed = first, first + count - 1 do
  local source, math = draw_program(seed, most)
  local ok, failure = pcall(function()
    local expected, got, mapping = run(source, math, false), run(source, math, true)
    for k in ipairs(expected) do
      assert(expected[k] == got[k], ("datum %d differs %s"):format(k, mapping))
    end
    print(seed .. ": " .. mapping)
  end)
  if not ok then
    error(("seed %d, %s: %s\n%s"):format(seed, math, failure, source), 0)
  end
end
