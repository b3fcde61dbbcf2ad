-- The forms of whole programs whose loops, reads or atomics a compiler may share among threads,
-- and of their near misses, which it must leave alone. No result depends on the order of the
-- indices. random_programs.lua draws from these, and lists the arrays that they name.
--
-- <<p|q>> is one of the alternatives, and $row is the head of a loop of j over a row. An "@" stands
-- where f32 arithmetic rounds. `types` are the choices of element type, and `bins` the
-- choices of k. `approximate` programs call a function that is not exact. `exact` ones have no
-- tolerance under fast arithmetic either. `spoiled` names the arrays that may get bad indices, and
-- `guarded` programs never use those.

local REAL = { "f32", "f64" }
local ANY = { "f32", "i32", "f64", "i64", "f32", "u8", "f64", "i16" }
local WHOLE = { "i32", "u8", "i16" }
local COUNTS = { "i32", "f32", "u32", "i64", "f64", "u8", "u64", "i16" }
local FEW, MANY = { 1, 2, 7, 256, 257, 1000 }, { 4099, 12289, 70001 }

local forms = {}

local function form(name, options, text)
  options.name, options.text = name, text
  forms[#forms + 1] = options
end

-- An index with inner loops.

form("row sums", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s = <<0|1|a[i]|u[i]>>
  $row s = @(<<s + x[i][j]|x[i][j] + s|s - x[i][j]>>) end
  a[i] = s
end)]])

form("dot products", { types = ANY }, [[
local function dot(left, right)
  local s = 0
  $row s = @(s + @(left[j] * right[j])) end
  return s
end
ctx:parallel_for(<<n|n|mf.box { n > 1 and 1 or 0, n }>>, function(i)
  a[i] = <<dot(x[i], w)|dot(x[i], z[i])|@(dot(x[i], w) + dot(x[i], x[i]))>>
end)]])

form("column sums", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  $row s = @(s + <<xt[j][i]|xt[j][i]|@(xt[j][i] * w[j])|@(xt[j][i] * x[i][j])>>) end
  a[i] = s
end)]])

form("a maximum, a sum and then stores", { types = REAL }, [[
ctx:parallel_for(n, function(i)
  local most, s = <<-math.huge|x[i][0]>>, 0
  for j = 0, m - 1 do most = math.max(most, x[i][j]) end
  for j = 0, m - 1 do
    local e = @(1 / @(1 + @(most - x[i][j])))
    y[i][j], s = e, @(s + e)
  end
  $row y[i][j] = @(<<y[i][j]|y[i][j]|x[i][j]>> / s) end
  a[i] = s
end)]])

form("softmax in two kernels", { types = REAL, approximate = true }, [[
local top, sums = <<a, b|ctx:temp(R, n), ctx:temp(R, n)>>
ctx:parallel_for(n, function(i)
  local most, s = -math.huge, 0
  for j = 0, m - 1 do most = math.max(most, x[i][j]) end
  for j = 0, m - 1 do s = @(s + @(math.exp(@(x[i][j] - most)))) end
  top[i], sums[i] = most, s
end)
ctx:parallel_for({ n, m }, function(i, j)
  y[i][j] = @(@(math.exp(@(x[i][j] - top[i]))) / sums[i]) * m
end)]])

form("layer norm", { types = REAL }, [[
local source = <<x|y>>
ctx:parallel_for(n, function(i)
  local row, s, squares = source[i], 0, 0
  for j = 0, m - 1 do s = @(s + row[j]) end
  local mean = @(s / m)
  $row
    local d = @(row[j] - mean)
    squares = @(squares + @(d * d))
  end
  local scale = @(1 / @(math.sqrt(@(@(squares / m) + 0.5))))
  $row y[i][j] = @(@(@(row[j] - mean) * scale) * w[j]) end
end)]])

form("several accumulators", { types = REAL }, [[
ctx:parallel_for(n, function(i)
  local s, wide, product, least, count = 0, 0, 1, math.huge, 0
  $row
    local v = x[i][j]
    s = <<@(s + v)|@(@(s + v) + z[i][j])|@(mf.fma(v, v, s))>>
    wide = wide + tonumber(v) * <<1|j / m>>
    product = @(product * @(1 + @(v / 8192)))
    least, count = math.min(least, v), count + 1
  end
  a[i], b[i], c[i], where[i] = @(s + least), wide, product, count
end)]])

form("integer accumulators", { types = WHOLE, exact = true }, [[
ctx:parallel_for(n, function(i)
  local s, mask, most, wrapped = 0, <<0|-1>>, -1, 1LL
  $row
    local v = x[i][j]
    s, most = s + v % 1000, math.max(most, v)
    mask = bit.<<bxor|bxor|bor|band>>(mask, v)
    wrapped = wrapped <<+ 0x123456789abcdefLL *|* 3 +|* 1 ->> (2 * v + 1)
  end
  a[i], b[i], c[i], where[i] = s, most, tonumber(wrapped % 1000003), mask
end)]])

form("minima and maxima with NaN and -0", { types = REAL, exact = true }, [[
ctx:parallel_for(n, function(i)
  local most, other, least = <<-math.huge|ties[i][0]|0 / 0>>, -math.huge, <<math.huge|0>>
  $row
    local v = ties[i][j]
    most, other = math.max(most, v), math.max(v, other)
    least = math.min(<<least, -v|-v, least>>)
  end
  a[i], b[i], c[i] = most, other, least
end)]])

form("maxima by comparison, with their places", { types = REAL, exact = true }, [[
ctx:parallel_for(n, function(i)
  local most, place = <<-math.huge|ties[i][0]>>, -1
  $row
    local v = ties[i][j]
    if <<v > most|v >= most|not (v <= most)>> then most, place = v, <<j|j|place>> end
  end
  a[i], where[i] = most, place
end)]])

form("sums with NaN, infinities and -0", { types = REAL }, [[
local zero_below = -1 / math.huge
ctx:parallel_for(n, function(i)
  local s, zero = 0, ties[i][0]
  $row s, zero = @(s + ties[i][j]), @(zero + @(math.abs(x[i][j]) * zero_below)) end
  a[i], b[i] = s, zero
end)]])

form("conditional sums that stay -0", { types = REAL }, [[
ctx:parallel_for(n, function(i)
  local zero = ties[i][0]
  $row
    local v = ties[i][j]
    if <<v == 0 and 1 / v < 0|v > 5>> then zero = @(zero + v) end
  end
  a[i] = zero
end)]])

form("conditional accumulation", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s, rest, count, last = 0, 0, 0, -1
  $row
    local v = x[i][j]
    if <<v > u[i]|j % 3 == i % 3|picks[i][j] < j|j <= i>> then
      s, count, last = @(s + v), count + 1, <<j|last>>
    <<else|elseif v > w[j] then>>
      <<rest = @(rest + v)|s = @(s + w[j])|y[i][j] = v>>
    end
  end
  a[i], b[i], c[i], where[i] = s, rest, last, count
end)]])

form("loops that only store", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local scale = u[i]
  $row <<y[i][j]|y[i][m - 1 - j]|yt[j][i]>> = @(@(x[i][j] * scale) + <<w[j]|1|z[i][j]>>) end
  <<|a[i] = y[i][m - 1]|$row y[i][j] = @(y[i][j] + scale) end>>
end)]])

form("nested loops", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  $row
    local inner = 0
    for l = 0, <<p - 1|j % p>> do
      <<inner = @(inner + cube[i][j][l])|s = @(s + cube[i][j][l])>>
    end
    s = @(s + inner)
    <<|y[i][j] = inner>>
  end
  a[i] = s
end)]])

form("loops under two indices", { types = ANY }, [[
ctx:parallel_for({ n, m }, function(i, j)
  local s = <<0|y[i][j]>>
  for l = 0, p - 1 do
    s = @(s + <<cube[i][j][l]|@(tall[i][l] * wide[l][j])|@(tall[i][l] * wide[l][j])>>)
  end
  y[i][j] = s
end)]])

form("all pairs", { types = REAL }, [[
ctx:parallel_for(n, function(i)
  local here, pull, energy = u[i], 0, 0
  $row
    local d = @(w[j] - here)
    local inverse = @(1 / @(math.sqrt(@(@(d * d) + 0.25))))
    <<do|if j ~= i then>> pull, energy = @(pull + @(@(d + 2) * inverse)), @(energy + inverse) end
  end
  a[i], b[i] = pull, energy
end)]])

form("steps other than 1", { types = ANY }, [[
local step = <<2|3|33>>
ctx:parallel_for(n, function(i)
  local s, t = 0, 0
  for j = <<0|1|i % 5>>, m - 1, <<2|7|step|i % 3 + 1|m>> do s = @(s + x[i][j]) end
  for j = <<m - 1, 0, -2|m - 1, i % 4, -step|0, m - 1, 0.75|0.5, m - 1>> do t = @(t + z[i][j]) end
  for j = i % 2, m - 1, step do y[i][j] = s end
  a[i], b[i] = s, t
end)]])

form("ragged and empty loops", { types = ANY }, [[
local none = <<0|-5>>
ctx:parallel_for(n, function(i)
  local s, t = u[i], 1
  for j = <<0, lengths[i] - 1|lengths[i], m - 1|0, math.min(i, m) - 1|i, m - 1>> do
    s = @(s + x[i][j])
  end
  for j = <<0, none - 1|m, m - 1|0, m, -1>> do t = @(t + x[i][j + m]) end
  a[i], b[i] = s, t
end)]])

form("loops that only some indices reach", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  if <<i % 3 == 1|lengths[i] % 4 == 0>> then return end
  local s = 0
  if <<i % 2 == 0|u[i] > x[i][0]>> then
    $row s = @(s + x[i][j]) end
  else
    <<s = u[i]|$row y[i][j] = z[i][j] end|$row s = @(s + z[i][j]) end>>
  end
  a[i] = s
end)]])

form("stores and atomics outside the loop", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local before = b[i]
  b[i] = @(before + 1)
  local ticket = mf.atomic_add(where, i, 3)
  local s = <<0|b[i]>>
  $row s = @(s + <<x[i][j]|@(x[i][j] + before)|@(x[i][j] + b[i])>>) end
  mf.atomic_add(bins, i % k, 1)
  a[i], c[i] = @(a[i] + s), ticket
  <<|$row y[i][j] = a[i] end|$row mf.atomic_add(bins, picks[i][j] % k, 1) end>>
end)]])

form("sparse rows", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  for e = offsets[i], offsets[i + 1] - 1 do s = @(s + @(values[e] * w[ columns[e] ])) end
  a[i] = <<s|@(s + u[i])>>
end)]])

form("sparse rows that store", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local first, last, s = offsets[i], offsets[i + 1] - 1, 0
  for e = <<first, last|last, first, -1|first, last, 2>> do
    s = @(s + values[e])
    <<|mf.atomic_add(bins, columns[e] % k, 1)>>
  end
  for e = first, last do entries[e] = <<@(values[e] + s)|i>> end
end)]])

form("reductions of loops", { types = ANY }, [[
ctx:reduce(total, <<"sum"|"max"|"bxor">>, n, function(i)
  local count, s = 0, 0
  $row
    if x[i][j] > w[j] then count = count + 1 end
    s = @(s + x[i][j])
  end
  <<|a[i] = s>>
  return count
end)]])

-- Loops that must stay in order.

form("carried values", { types = REAL }, [[
ctx:parallel_for(n, function(i)
  local s, previous = 0, 0
  $row
    local v = x[i][j]
    s = <<@(@(s * 0.5) + v)|@(@(v - s) * 0.75)|math.max(@(@(s + v) - 1), 0)|@(s + @(v * previous))>>
    previous = v
  end
  a[i], b[i] = s, previous
end)]])

form("running sums", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s, kept = 0, 0
  $row
    s = @(s + x[i][j])
    <<y[i][j] = s|if x[i][j] > u[i] then y[i][kept], kept = x[i][j], kept + 1 end>>
  end
  a[i], where[i] = s, kept
end)]])

form("values carried through memory", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  for j = 1, m - 1 do
    <<y[i][j] = @(y[i][j - 1] + x[i][j])|y[i][j - 1] = y[i][j]|y[i][j] = y[i][m - 1 - j]>>
  end
  $row <<a[i] = @(a[i] + x[i][j])|a[i] = x[i][j]|yt[0][i] = @(yt[0][i] + x[i][j])>> end
end)]])

form("stores that collide within a row", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  $row
    local place = <<picks[i][j]|picks[i][j] % 3|math.floor(j / 2)|j % 32>>
    y[i][place] = <<x[i][j]|@(y[i][place] + x[i][j])>>
  end
end)]])

form("views that overlap", { types = ANY }, [[
local left, right = y:view({ 0, n }, { 0, m - 1 }), y:view({ 0, n }, { 1, m - 1 })
local to, from = <<right, left|right, left|left, right>>
ctx:parallel_for(n, function(i)
  for j = 0, m - 2 do to[i][j] = @(from[i][j] + x[i][j]) end
end)
ctx:parallel_for(n, function(i)
  local s = 0
  for j = 0, m - 2 do to[i][j], s = z[i][j], @(s + from[i][j]) end
  a[i] = s
end)]])

form("loops that end early", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s, stop = 0, -1
  $row
    if <<j == lengths[i]|picks[i][j] == m - 1>> then stop = j <<break|break|goto done|return>> end
    s = @(s + x[i][j])
    <<|y[i][j] = x[i][j]>>
  end
  s = @(s + 1)
  ::done::
  a[i], where[i] = s, stop
end)]])

form("while and repeat", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s, j = 0, 0
  while j < <<m|lengths[i]>> do s, j = @(s + x[i][j]), j + <<1|1 + picks[i][j] % 3>> end
  local passes = 0
  repeat
    for l = 0, m - 1 do s = @(s + z[i][l]) end
    passes = passes + 1
  until passes > i % 3
  a[i], where[i] = s, j
end)]])

-- Tiles.

form("transposes", { types = ANY }, [[
ctx:parallel_for(<<{ n, m }|{ n, m }|mf.box({ 1, n }, { 0, m - 1 })>>, function(i, j)
  <<yt[j][i] = x[i][j]|y[i][j] = xt[j][i]|y[i][j] = @(xt[j][i] + x[i][j])>>
end)
ctx:parallel_for({ m, n }, function(j, i)
  <<do|if (i + j) % 3 > 0 then>> yt[j][i] = @(yt[j][i] + <<y[i][j]|x[n - 1 - i][j]>>) end
end)]])

form("transposes in three dimensions", { types = ANY }, [[
ctx:parallel_for({ n, m, p }, function(i, j, l)
  <<turned[l][j][i]|rolled[j][l][i]|swapped[i][l][j]>> = cube[i][j][l]
end)
ctx:parallel_for({ p, m, n }, function(l, j, i)
  turned[l][j][i] = @(turned[l][j][i] + <<cube[i][j][l]|rolled[j][l][i]|x[i][j]>>)
end)]])

form("stencils", { types = ANY }, [[
ctx:parallel_for(mf.box({ 1, n - 1 }, { 1, m - 1 }), function(i, j)
  y[i][j] = @(@(@(x[i - 1][j] + x[i + 1][j]) + @(x[i][j - 1] + x[i][j + 1])) + <<x|y>>[i][j])
end)
ctx:parallel_for({ n, m }, function(i, j)
  local s = 0
  for down = -1, 1 do
    for across = <<-1, 1|-2, 2|0, 0>> do
      local row, column = i + down, j + across
      <<row, column = row % n, column % m|column = math.min(math.max(column, 0), m - 1)|>>
      if row >= 0 and row < n and column >= 0 and column < m then s = @(s + y[row][column]) end
    end
  end
  yt[j][i] = s
end)]])

form("stencils in three dimensions", { types = ANY }, [[
ctx:parallel_for(mf.box({ 1, n - 1 }, { 1, m - 1 }, { 1, p - 1 }), function(i, j, l)
  local s = @(@(cube[i - 1][j][l] + cube[i + 1][j][l]) + @(cube[i][j - 1][l] + cube[i][j + 1][l]))
  block[i][j][l] = @(@(s + @(cube[i][j][l - 1] + cube[i][j][l + 1])) + @(2 * cube[i][j][l]))
end)
ctx:parallel_for({ n, m, p }, function(i, j, l)
  local near = @(block[(i + 1) % n][j][l] + block[i][<<(j - 1) % m|math.max(j - 1, 0)>>][l])
  swapped[i][l][j] = @(near + block[i][j][l + 1 < p and l + 1 or l])
end)]])

-- Atomics. The numbers are small and whole, so that a float's sum is the same in any order.

local HISTOGRAM = [[
<<|bins:fill(0)>>
ctx:parallel_for(n * m, function(e)
  <<do|do|if e % 5 > 0 then>> mf.atomic_add(bins, slots[e], <<1|1|e % 7>>) end
end)]]

form("histograms with few bins", { types = COUNTS, bins = FEW, exact = true }, HISTOGRAM)
form("histograms with many bins", { types = COUNTS, bins = MANY, exact = true }, HISTOGRAM)

form("several targets of atomics", { types = COUNTS, bins = FEW, exact = true }, [[
ctx:parallel_for({ n, m }, function(i, j)
  local slot = slots[i * m + j]
  mf.atomic_<<min|max>>(bins, slot, (i + 3 * j) % 101)
  mf.atomic_add(grid[<<0|j % 3>>], slot, 1)
  <<|mf.atomic_add(grid[2], k - 1 - slot, 2)|mf.atomic_add(where, i, 1)>>
end)]])

-- Each bin hands out each of its old values once, whoever gets it.
form("atomics whose old value is used", { types = { "i32", "f32", "u32" }, exact = true }, [[
ctx:parallel_for(n * m, function(e)
  local old = mf.atomic_add(bins, slots[e], 1)
  mf.atomic_add(grid[old % 3], slots[e], 1)
end)]])

-- Neighbouring kernels.

form("kernels that meet on their own row", { types = ANY }, [[
local sums, scaled = <<a|ctx:temp(R, n)>>, <<y|ctx:temp(R, n, m)>>
ctx:parallel_for({ n, m }, function(i, j) scaled[i][j] = @(x[i][j] + w[j]) end)
ctx:parallel_for(n, function(i)
  local s = 0
  $row s = @(s + scaled[i][<<j|m - 1 - j>>]) end
  sums[i] = s
end)
<<|ctx:parallel_for(n, function(i) sums[i] = @(sums[i] + u[i]) end)>>
ctx:parallel_for({ n, m }, function(i, j) y[i][j] = @(scaled[i][j] + sums[i]) end)
ctx:parallel_for(n, function(i) b[i] = y[i][<<0|m - 1|picks[i][0]>>] end)]])

form("kernels that meet on another's row", { types = ANY }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  $row s = @(s + y[<<i|n - 1 - i|(i + 1) % n>>][j]) end
  a[i] = s
end)
ctx:parallel_for(<<{ n, m }|{ n, m }|{ n - 1, m }>>, function(i, j)
  y[i][j] = @(x[i][j] + a[<<(i + 1) % n|0|j % n>>])
end)
ctx:parallel_for(n, function(i) b[i] = y[<<n - 1 - i|math.floor(i / 2)>>][m - 1] end)]])

-- Bad indices.

form("bad indices in a sum", { types = ANY, spoiled = { "picks" } }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  for j = 0, m - 1 do s = @(s + <<w[ picks[i][j] ]|x[i][ picks[i][j] ]|xt[ picks[i][j] ][i]>>) end
  <<|$row y[i][j] = s end>>
  a[i] = s
end)
<<|ctx:parallel_for({ n, m }, function(i, j) y[i][j] = @(x[i][j] + a[i]) end)>>]])

form("bad indices between loops", { types = ANY, spoiled = { "lengths" } }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  <<|$row s = @(s + z[i][j]) end>>
  s = @(s + w[lengths[i] == m and 0 or lengths[i] ])
  $row s = @(s + x[i][j]) end
  a[i] = s
end)]])

form("loops past the end of a row", { types = ANY, spoiled = { "lengths" } }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  for j = 0, lengths[i] - 1 do <<s = @(s + x[i][j])|s = @(s + xt[j][i])|y[i][j] = u[i]>> end
  $row s = @(s + z[i][j]) end
  a[i] = s
end)]])

form("bad sparse rows", { types = ANY, spoiled = { "columns", "offsets" } }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  for e = offsets[i], offsets[i + 1] - 1 do s = @(s + @(values[e] * w[ columns[e] ])) end
  a[i] = s
end)]])

form("bad indices in a tile", { types = ANY, spoiled = { "picks" } }, [[
ctx:parallel_for({ n, m }, function(i, j) y[i][j] = @(xt[j][i] + w[ picks[i][j] ]) end)]])

form("bad bins", { types = COUNTS, spoiled = { "slots" }, exact = true }, [[
ctx:parallel_for(n * m, function(e) mf.atomic_add(bins, slots[e], 1) end)]])

form("bad indices that are never used", { types = ANY, spoiled = { "picks" }, guarded = true }, [[
ctx:parallel_for(n, function(i)
  local s = 0
  for j = 0, <<m - 1|m - 1|m + 40>> do
    if j == m then break end
    local place = picks[i][j]
    if place < 0 or place >= m then <<break|goto skip|goto skip>> end
    s = @(s + w[place])
    ::skip::
  end
  a[i] = s
end)]])

return forms
