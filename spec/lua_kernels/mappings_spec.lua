-- However a kernel's loops are mapped to threads, fused or specialised, a program gives what it
-- gives as plain Lua, and the same on every launch.
--
-- $MOONFLOW_FUZZ is the number of programs. $MOONFLOW_SEED is the first, and alone the only one.
local support = require "spec.support.backends"
local random_functions = require "spec.support.random_functions"
local random_programs = require "spec.support.random_programs"
local mf = require "moonflow"

local FIRST = random_functions.first_seed()
local COUNT = random_functions.case_count(os.getenv("MOONFLOW_SEED") and 1
  or 2 * random_programs.FORMS)

-- Enough for the tasks at the root to be replayed as a graph, and then fused.
local ROOT_LAUNCHES = 22

-- What rounding may add up to in the trial's longest sum, relative to 1 + its size.
local function tolerance_of(trial)
  local epsilon = trial.program.T == "f32" and 2 ^ -23 or 2 ^ -52
  return epsilon * (64 + 8 * math.sqrt(trial.longest))
end

-- Runs the trial as plain Lua. Returns `launch(how, start)`, which resets the outputs, calls
-- `start` and checks what comes of it.
local function new_launcher(trial, fast, spoiled)
  local form, initial, first = trial.program.form, {}, {}
  local function fail(how, problem)
    error(("MOONFLOW_SEED=%d, %s: %s\n%s"):format(trial.program.seed, how, problem,
      trial:describe()), 0)
  end
  for _, twin in ipairs(trial.outputs) do
    initial[twin] = twin:fetch()
  end
  local strayed = trial:run_plain()
  local strays = next(strayed) ~= nil
  if strays ~= (spoiled and not form.guarded) then
    fail("as plain Lua", strays and "an index is out of range" or "no index is out of range")
  end
  local tolerance = (form.approximate or fast and not form.exact) and tolerance_of(trial)

  local function compare(how, twin)
    local actual, rounds = twin:fetch(), tolerance and not first[twin] and twin.type:find("f")
    local expected = first[twin] or twin.host
    local difference = twin:difference(expected, actual, function(indices, want, got)
      return strayed[indices[1]] and not twin.shared
        or rounds and math.abs(got - want) / (1 + math.abs(want)) <= tolerance
    end)
    if difference then
      fail(how, twin.name .. difference .. (first[twin] and " as at the first launch" or ""))
    end
    first[twin] = actual
  end

  return function(how, start)
    for twin, elements in pairs(initial) do
      twin.whole:set(elements)
    end
    local ok, failure = pcall(function()
      start()
      trial.ctx:sync()
    end)
    if ok and strays then
      fail(how, ("index %d is out of range, but nothing was raised"):format((next(strayed))))
    elseif not ok and not (strays and tostring(failure):find("moonflow: out_of_bounds: ")) then
      fail(how, tostring(failure))
    end
    for _, twin in ipairs(trial.outputs) do
      compare(how, twin)
    end
  end
end

local function launch_repeatedly(ctx, launch, submit)
  for count = 1, ROOT_LAUNCHES do
    launch(("launch %d at the root"):format(count), submit)
  end
  local graph = ctx:record(submit)
  local function replay()
    graph:launch()
  end
  for count = 1, 3 do
    launch(("launch %d of a graph"):format(count), replay)
  end
  -- This waits for what is being compiled in the background, so that the rest runs it.
  graph:exec()
  launch("an exported graph", replay)
  graph:reset()
  for count = 1, 3 do
    launch(("scope %d"):format(count), function()
      ctx:scope(submit)
    end)
    launch(("launch %d at the root, after the graphs"):format(count), submit)
  end
end

local function unchanged(fn)
  return fn
end

local function check(ctx, program, fast)
  local function try(sizes, spoiled, repeated)
    local trial = program:trial(ctx, sizes)
    if spoiled then
      trial:spoil()
    end
    local launch = new_launcher(trial, fast, spoiled)
    local submit = trial:submitter(fast and mf.fast or unchanged)
    if repeated then
      launch_repeatedly(ctx, launch, submit)
    else
      launch("a single launch", submit)
    end
  end
  local spoiled, sizes = program.form.spoiled ~= nil, program:sizes(1)
  try(program:sizes(2), spoiled)
  try(sizes, spoiled, true)
  -- What was compiled for those sizes meets other data and strides, all good, and then other sizes.
  if sizes.n * sizes.m < 1e5 or spoiled then
    sizes.seed, sizes.views = sizes.seed + 2, not sizes.views
    try(sizes, false)
  end
  try(program:sizes(3), spoiled)
  try(program:sizes(4), false)
end

support.describe("random programs", function(device)
  local ctx

  before_each(function()
    ctx = mf.context { device = device, warnings = "off" }
  end)

  after_each(function()
    ctx:finalize()
  end)

  -- One spec a form.
  local function add_specs(title, count, fast)
    for first = FIRST, FIRST + math.min(count, random_programs.FORMS) - 1 do
      local form = random_programs.draw(first).form
      it(title:format(form.name), function()
        for seed = first, FIRST + count - 1, random_programs.FORMS do
          check(ctx, random_programs.draw(seed), fast)
        end
      end)
    end
  end

  add_specs("of %s give the same bits as plain Lua, on every launch", COUNT, false)

  add_specs("of %s stay near plain Lua under fast arithmetic, and repeat their bits",
    math.ceil(COUNT / 2), true)
end)
