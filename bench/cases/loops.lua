-- Device loops of many sizes, each beside itself with no loop made one kernel.

local Builder = require "bench.cases.builder"

-- For each workload: what its size is called, its iterations, and the sizes.
local LOOPS = {
  { "conjugate", "side", 100, { 16, 32, 100, 360, 512 } },
  { "plate", "n", 200, { 16, 64, 128, 512 } },
  { "smoothing", "n", 200, { 300, 10000, 250000 } },
  { "smoothing", "n", 4, { 300, 10000, 250000 } },
  { "decay", "n", 2000, { 1000, 250000 } },
  { "power", "n", 50, { 100, 700, 2048 } },
  { "attraction", "n", 40, { 256, 2048, 8192 } },
}

local function add(builder, entry, size)
  local name, key, iterations = unpack(entry)
  local work = { name, [key] = builder:size(size, 9), limit = builder:size(iterations, 40) }
  local options = { warmups = builder:size(1, 0), window = builder:size(2, 0) }
  local separate = builder:lua_job(work, options, "loops, separate")
  separate.environment = { "MOONFLOW_MAPPING=separate" }
  builder:add {
    name = ("%s_%dx%d"):format(name, size, iterations),
    title = ("`%s`, %d, %d iterations"):format(name, size, iterations),
    unit = "us per step", sketched = true, tolerance = 1e-4,
    rows = {
      Builder.row("separate kernels", separate),
      Builder.row("Moonflow", builder:lua_job(work, options, "loops"),
        { target = 1.03, same_bits = true }),
    },
  }
end

---@param builder bench.Builder
return function(builder)
  for _, entry in ipairs(LOOPS) do
    for _, size in ipairs(entry[4]) do
      add(builder, entry, size)
    end
  end
end
