-- What each rank does in the specs that succeed. They share one job, since starting one is slow.
-- Each gets a fresh context and its communicator.
local ffi = require "ffi"
local mf = require "moonflow"

-- Too many doubles for any MPI to send without waiting for the receiver.
local LARGE = 2 ^ 17

local scenarios = {}

local function scenario(name, body, options)
  scenarios[#scenarios + 1] = { name = name, body = body, options = options }
end

local function text(value)
  if type(value) ~= "table" then
    return tostring(tonumber(value) or value)
  end
  local items = {}
  for k, item in ipairs(value) do
    items[k] = text(item)
  end
  return "{" .. table.concat(items, ",") .. "}"
end

local function same(expected, actual)
  if text(expected) ~= text(actual) then
    error(("expected %s, got %s"):format(text(expected), text(actual)), 2)
  end
end

local function all_are(expected, data)
  local values = ffi.new("double[?]", #data)
  data:get(values)
  for i = 0, #data - 1 do
    if values[i] ~= expected then
      error(("element %d is %s, not %s"):format(i, values[i], expected), 2)
    end
  end
end

local function raises(code, words, body, ...)
  local ok, message = pcall(body, ...)
  if ok or not (message:find("moonflow: " .. code, 1, true) and message:find(words, 1, true)) then
    error(("expected %s: %s, got %s"):format(code, words, tostring(message)), 2)
  end
  return message
end

local function ring(comm)
  return (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
end

scenario("sends every element type, in program order", function(ctx, comm)
  local right, left = ring(comm)
  local received = {}
  for k, type in ipairs { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64" } do
    received[k] = ctx:data(type, 2)
    comm:send(ctx:from(type, { k, comm.rank }), right)
    comm:recv(received[k], left)
  end
  for k = #received, 1, -1 do
    same({ k, left }, received[k]:get())
  end
end)

scenario("advances transfers through descriptors", function(ctx, comm)
  ffi.cdef [[ int scenario_poll(int *entry, unsigned long count, int milliseconds) asm("poll"); ]]
  local function wait(fd)
    assert(ffi.C.scenario_poll(ffi.new("int[2]", fd, 1), 1, 60000) == 1)
  end
  local right, left = ring(comm)
  local sent, received = ctx:data("f64", LARGE):fill(comm.rank), ctx:data("f64", LARGE)
  comm:sendrecv(sent, right, received, left)
  repeat
    wait(ctx:fd())
  until ctx:poll()
  all_are(left, received)
  mf.scheduler { wait = wait }
  local count = ctx:scalar("f64", 1)
  comm:allreduce(count)
  same(comm.size, ctx:await(count))
  mf.scheduler(nil)
end)

scenario("moves structs and sums vectors, whatever order made their types", function(ctx, comm)
  local right, left = ring(comm)
  mf.vec("u8", 1 + comm.rank % 2 * 10)
  local Pair = mf.struct { { "rank", "f16" }, { "at", mf.vec3d } }
  local sent, got = ctx:scalar(Pair, { rank = comm.rank, at = { 1, 2, 3 } }), ctx:scalar(Pair)
  comm:sendrecv(sent, right, got, left)
  same({ left, 3 }, { got:get().rank, got:get().at.z })
  comm:broadcast(sent)
  same(0, sent:get().rank)
  local total = ctx:scalar(mf.vec3f, { 1, 2, 3 })
  comm:allreduce(total)
  assert(total:get() == comm.size * mf.vec3f(1, 2, 3))
  local half = ctx:scalar("bf16", 1.5)
  comm:allreduce(half)
  same(1.5 * comm.size, half:get())
  raises("invalid_value", "no sum of struct", comm.allreduce, comm, sent)
  comm:sendrecv(total, right, ctx:scalar(mf.vec3i), left)
  raises("invalid_value", "receives 1 of vec(i32, 3)", ctx.sync, ctx)
end)

scenario("moves scalars and empty data, to itself too, and skips a false peer", function(ctx, comm)
  local scalar, empty = ctx:scalar("f64", -1), ctx:zeros("f64", 0)
  comm:sendrecv(ctx:scalar("f64", 7), comm.rank, scalar)
  comm:sendrecv(empty, ring(comm), ctx:data("f64", 0), select(2, ring(comm)))
  comm:allreduce(empty)
  comm:broadcast(empty)
  comm:gather(empty, ctx:data("f64", 0))
  comm:recv(scalar, false)
  comm:sendrecv(scalar, false, scalar)
  same(7, scalar:get())
end)

local function in_both_orders(ctx, comm)
  local right, left = ring(comm)
  local grid = ctx:data("f64", LARGE, 4):fill(comm.rank)
  local pairs_of_data = {
    { ctx:data("f64", LARGE):fill(comm.rank), ctx:data("f64", LARGE) },
    { grid:view({ 0, LARGE }, { 1, 1 }), grid:view({ 0, LARGE }, { 0, 1 }) },
  }
  for _, data in ipairs(pairs_of_data) do
    local function send_first()
      comm:send(data[1], right)
      comm:recv(data[2], left)
    end
    local function receive_first()
      comm:recv(data[2], left)
      comm:send(data[1], right)
    end
    for _, body in ipairs { send_first, receive_first } do
      data[2]:fill(-1)
      body()
      all_are(left, data[2])
      data[2]:fill(-1)
      ctx:scope(body)
      all_are(left, data[2])
    end
  end
end

scenario("does not deadlock when all ranks send first, or all receive first", in_both_orders)
scenario("does not deadlock under check either", in_both_orders, { check = true })
scenario("does not deadlock without the passes either", in_both_orders, { optimize = false })

scenario("exchanges data with itself, or with a view that overlaps it", function(ctx, comm)
  local right, left = ring(comm)
  local x, y = ctx:data("f64", LARGE):fill(comm.rank), ctx:from("i32", { comm.rank, 5, 6 })
  comm:sendrecv(x, right, x, left)
  comm:sendrecv(y:slice(0, 2), right, y:slice(1, 2), left)
  all_are(left, x)
  same({ comm.rank, left, 5 }, y:get())
end)

scenario("takes tiles, and leaves the elements around them alone", function(ctx, comm)
  local right, left = ring(comm)
  local grid = ctx:from("i32", { { comm.rank, 1, 2, 3 }, { 4, 5, 6, 7 } })
  local function column(k)
    return grid:view({ 0, 2 }, { k, 1 })
  end
  comm:sendrecv(column(0), right, column(1), left)
  comm:allreduce(column(2))
  comm:broadcast(column(0), 1)
  same({ { 1, left, 2 * comm.size, 3 }, { 4, 4, 6 * comm.size, 7 } }, grid:get())
  local whole = ctx:zeros("i32", 3, 3)
  comm:gather(column(1), whole:view({ 0, 3 }, { 1, 2 }))
  same(comm.rank == 0 and { { 0, 2, 4 }, { 0, 0, 4 }, { 0, 1, 4 } } or ctx:zeros("i32", 3, 3):get(),
    whole:get())
end)

scenario("folds with every operation", function(ctx, comm)
  local folds = "sum=10 product=30 min=2 max=5 band=0 bor=7 bxor=4 all=1 any=1"
  for operation, expected in folds:gmatch("(%a+)=(%d+)") do
    local x = ctx:scalar("i64", ({ 2, 3, 5 })[comm.rank + 1])
    comm:allreduce(x, operation)
    same({ operation, expected }, { operation, x:get() })
  end
end)

-- Long enough for an MPI to use its vector instructions, and then some.
local FOLDED = 67

local FOLDS = {
  sum = function(a, b) return a + b end,
  product = function(a, b) return a * b end,
  min = function(a, b) return (b < a or b ~= b) and b or a end,
  max = function(a, b) return (b > a or b ~= b) and b or a end,
  band = bit.band,
  bor = bit.bor,
  bxor = bit.bxor,
  all = function(a, b) return a ~= 0 and b ~= 0 and 1 or 0 end,
  any = function(a, b) return (a ~= 0 or b ~= 0) and 1 or 0 end,
}

--- Each row holds the three ranks' values of one element. The rows are repeated.
local function check_fold(ctx, comm, type, ctype, operation, rows)
  local values, cell = ffi.new(ctype .. "[?]", FOLDED), ffi.new(ctype .. "[1]")
  local function stored(value)
    cell[0] = value
    return type:find("^f") and cell[0] or cell[0] + 0LL
  end
  for i = 0, FOLDED - 1 do
    values[i] = rows[i % #rows + 1][comm.rank + 1]
  end
  local data = ctx:data(type, FOLDED)
  data:set(values)
  comm:allreduce(data, operation)
  data:get(values)
  for i = 0, FOLDED - 1 do
    local row, fold = rows[i % #rows + 1], FOLDS[operation]
    local expected = stored(fold(stored(fold(stored(row[1]), stored(row[2]))), stored(row[3])))
    if expected ~= values[i] and (expected == expected or values[i] == values[i]) then
      error(("%s of %s at %d: expected %s, got %s"):format(operation, type, i, expected, values[i]))
    end
  end
end

scenario("wraps integers around, and gives unsigned ones no sign", function(ctx, comm)
  for _, bits in ipairs { 8, 16, 32, 64 } do
    local half = bit.lshift(1LL, bits - 1) - 1
    local rows = { { half, half, 3 }, { -half, -5, -half }, { 0, -1, 4 }, { 0, 0, 0 },
      { -1, 100, 3 }, { 1, -2, half } }
    for operation in ("sum product min max band bor bxor all any"):gmatch("%a+") do
      check_fold(ctx, comm, "i" .. bits, ("int%d_t"):format(bits), operation, rows)
      check_fold(ctx, comm, "u" .. bits, ("uint%d_t"):format(bits), operation, rows)
    end
  end
end)

scenario("keeps a NaN from any rank in min and max", function(ctx, comm)
  local nan = 0 / 0
  local rows = { { nan, 1, 2 }, { 1, nan, 2 }, { 1, 2, nan }, { -1 / 0, 0.5, 1 / 0 }, { 3, -2, 1 } }
  for _, operation in ipairs { "min", "max" } do
    check_fold(ctx, comm, "f32", "float", operation, rows)
    check_fold(ctx, comm, "f64", "double", operation, rows)
  end
end)

scenario("gives every rank the same zero from min and max", function(ctx, comm)
  for _, sign in ipairs { -1, 1 } do
    local zeros = ctx:from("f64", { comm.rank == 0 and -1 / math.huge or 0,
      comm.rank == 0 and 0 or -1 / math.huge })
    comm:allreduce(zeros, sign < 0 and "min" or "max")
    same({ sign / 0, sign / 0 }, { 1 / zeros:get()[1], 1 / zeros:get()[2] })
  end
end)

scenario("gathers parts of different sizes, also from within the whole", function(ctx, comm)
  local whole = ctx:data("f32", 6):fill(comm.rank)
  comm:gather(whole:slice(0, comm.rank + 1), comm.rank == 2 and whole or nil, 2)
  comm:broadcast(whole, 2)
  same({ 0, 1, 1, 2, 2, 2 }, whole:get())
end)

scenario("keeps collectives in program order, whichever is ready first", function(ctx, comm)
  local data = { ctx:data("f64", LARGE):fill(1), ctx:data("f64", LARGE):fill(2) }
  local late = data[comm.rank % 2 + 1]
  ctx:loop(200, function()
    ctx:parallel_for(LARGE, function(i) late[i] = late[i] + 0 * i end)
  end)
  comm:allreduce(data[1])
  comm:allreduce(data[2])
  all_are(2 * comm.size, data[2])
  all_are(comm.size, data[1])
end)

scenario("runs at each launch of a graph and each pass of a loop", function(ctx, comm)
  local right, left = ring(comm)
  local x, y, total = ctx:scalar("f64", comm.rank), ctx:scalar("f64"), ctx:scalar("f64")
  local function pass_on()
    comm:sendrecv(x, right, y, left)
    ctx:parallel_for(1, function() x[0] = y[0] + 10 end)
  end
  local graph = ctx:record(pass_on)
  for _ = 1, comm.size do
    graph:launch()
  end
  ctx:loop(comm.size, pass_on)
  same(comm.rank + 20 * comm.size, x:get())
  local passes = ctx:loop_until(function()
    ctx:parallel_for(1, function() total[0] = total[0] + 1 end)
    comm:allreduce(total)
  end, function() return total[0] > 100 end)
  same({ 4, 120 }, { passes:get(), total:get() })
end)

scenario("has several launches of one recorded send under way at once", function(ctx, comm)
  local right, left = ring(comm)
  local x, received = ctx:data("f64", LARGE):fill(comm.rank), ctx:data("f64", 3, LARGE)
  local graph = ctx:record(function() comm:send(x, right) end)
  for _ = 1, 3 do
    graph:launch()
  end
  for k = 0, 2 do
    comm:recv(received:slice(k, 1), left)
  end
  all_are(left, received)
end)

-- Rank 1 sends the halo only when it has heard that rank 0 has the interior.
local function overlapping(edge_of)
  return function(ctx, comm)
    local grid, out = ctx:zeros("f64", 8, 8), ctx:zeros("f64", 8, 8)
    local halo, news = edge_of(grid), ctx:scalar("f64")
    if comm.rank == 0 then
      local inside, result = grid:view({ 1, 7 }, { 1, 7 }), out:view({ 1, 7 }, { 1, 7 })
      local edge = edge_of(out)
      ctx:scope(function()
        comm:recv(halo, 1)
        ctx:parallel_for(inside.shape, function(i, j) result[i][j] = inside[i][j] + 3 end)
        edge:copy(halo)
      end)
      comm:send(result:view({ 6, 1 }, { 6, 1 }), 1)
      all_are(3, edge)
    elseif comm.rank == 1 then
      comm:recv(news, 0)
      comm:send(halo:fill(news:get()), 0)
    end
  end
end

scenario("computes the interior while a row of the halo is on its way", overlapping(function(grid)
  return grid:slice(0, 1)
end))

scenario("computes the interior while a column is on its way", overlapping(function(grid)
  return grid:view({ 0, 8 }, { 0, 1 })
end))

scenario("names a message of the wrong size or type, and goes on", function(ctx, comm)
  local right, left = ring(comm)
  for _, case in ipairs {
    { "f64", LARGE, "size mismatch: rank %d sends 131072 of f64, but rank %d receives 4 of f64" },
    { "f64", 3, "size mismatch: rank %d sends 3 of f64, but rank %d receives 4 of f64" },
    { "i64", 4, "type mismatch: rank %d sends 4 of i64, but rank %d receives 4 of f64" },
  } do
    local row = ctx:zeros("f64", 5)
    comm:sendrecv(ctx:zeros(case[1], case[2]):fill(1), right, row:slice(0, 4), left)
    local message = raises("invalid_value", case[3]:format(left, comm.rank), ctx.sync, ctx)
    assert(message:find("invalid_value: [^:]*scenarios.lua:%d+: "), message)
    same({ 0 }, row:slice(4, 1):get())
  end
end)

scenario("names on every rank how collectives disagree, and goes on", function(ctx, comm)
  local odd, x = comm.rank == 2, ctx:zeros("f64", 4)
  local function disagree(words, method, ...)
    comm[method](comm, ...)
    raises("invalid_value", words, ctx.sync, ctx)
  end
  disagree("size mismatch: rank 0 has 4 of f64, but rank 2 has 3 of f64", "allreduce",
    x:slice(0, odd and 3 or 4))
  disagree("type mismatch", "broadcast", odd and ctx:zeros("i64", 4) or x)
  disagree("root mismatch", "broadcast", x, odd and 1 or 0)
  disagree("rank 0 asks for sum, but rank 2 for max", "allreduce", x, odd and "max" or "sum")
  disagree("rank 0 calls allreduce, but rank 2 calls broadcast", odd and "broadcast" or "allreduce",
    x)
  disagree("give 12 of f64, but rank 0 gathers 11 of f64", "gather", x, ctx:data("f64", 11))
  disagree("type mismatch", "gather", x, ctx:data("f32", 12))
  comm:allreduce(x:fill(1))
  all_are(comm.size, x)
end)

scenario("refuses wrong arguments at the call", function(ctx, comm)
  local mpi, x = require "moonflow.mpi", ctx:zeros("f64", 2, 2)
  for _, rank in ipairs { -1, comm.size, 0.5, 0 / 0, 1 / 0, "0", true } do
    raises("invalid_value", "must be a rank from 0 to 2", comm.send, comm, x, rank)
    raises("invalid_value", "must be a rank from 0 to 2", comm.broadcast, comm, x, rank)
  end
  raises("invalid_value", "the source must be a rank", comm.recv, comm, x)
  raises("invalid_value", "must be a communicator", comm.send, x, 0)
  raises("invalid_value", "must be data", comm.send, comm, { 1 }, 0)
  raises("invalid_value", "not a token", comm.allreduce, comm, ctx:token())
  raises("invalid_value", "unknown operation 'mean'", comm.allreduce, comm, x, "mean")
  raises("invalid_value", "bor takes integers", comm.allreduce, comm, x, "bor")
  raises("invalid_value", "the whole must be data", comm.gather, comm, x, nil, comm.rank)
  raises("invalid_value", "", comm.send, comm, x, 0, 1)
  raises("invalid_value", "", comm.send, comm, ctx:data("f64", 1), 0)
  raises("invalid_value", "", comm.allreduce, comm, ctx:data("f64", 1))
  raises("invalid_value", "", comm.send, comm, mpi.context():zeros("f64", 1), 0)
  raises("invalid_value", "read-only", comm.recv, comm, x:view({ 0, 2 }, { 0, 1 }):read_only(), 0)
  raises("invalid_value", "unknown option 'stage'", mpi.world, ctx, { stage = true })
  raises("invalid_value", "must be a context", mpi.world)
  raises("unsupported", "at most 2^31 - 1", comm.recv, comm, ctx:data("u8", 2 ^ 31), 0)
end)

return scenarios
