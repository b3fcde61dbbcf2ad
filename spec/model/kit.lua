-- What a random program has besides its context: kernels, places, and a log of what it sees. The
-- same code serves the model and the runtime, so it uses the context as any script would.
local ffi = require "ffi"
local add_failures = require "spec.model.failures"
local kernels = require "spec.model.kernels"

ffi.cdef 'int model_copy(void *, const void *, size_t, void *) __asm__("cuMemcpyDtoDAsync_v2");'

local driver

--- The last four arguments of `offset` in the kernels.
local function layout(view)
  if type(view) == "cdata" then
    return 1, 1, 1, 1
  end
  local shape, strides = view.shape, view.strides
  local rank = #shape
  return shape[rank - 1] or 1, shape[rank] or 1, strides[rank - 2] or 0, strides[rank - 1] or 0
end

local function append(list, values)
  if type(values) ~= "table" then
    list[#list + 1] = tonumber(values)
    return
  end
  for _, value in ipairs(values) do
    append(list, value)
  end
end

local function add_kernels(kit, ctx, compiled)
  local function arguments(n, k, keep, y, x, access)
    local y1, y2, y3, y4 = layout(y)
    return { n, k, keep, access or y, y1, y2, y3, y4, x, layout(x) }
  end

  --- y = 3 y + x + k, over views of any shape or raw pointers.
  function kit.mix(n, y, x, k, deps)
    ctx:launch(compiled.mix, { threads = n, deps = deps }, unpack(arguments(n, k, 1, y, x)))
  end

  function kit.assign(n, y, x, k)
    ctx:launch(compiled.mix, n, unpack(arguments(n, k, 0, y, x, y:write())))
  end

  function kit.mix_parts(streams, parts, n, y, x, k)
    local configs, lists, ys, xs = {}, {}, y:split(parts), x:split(parts)
    for part = 1, parts do
      configs[part] = n / parts
      lists[part] = arguments(n / parts, k + part, 1, ys[part], xs[parts + 1 - part])
    end
    ctx:streams(streams):launch(compiled.mix, configs, lists)
  end

  --- Makes a loop too large to be one kernel, and does nothing.
  function kit.ballast()
    ctx:parallel_for(kit.is_model and 1 or 2 ^ 21, kernels.lua.nothing)
  end

  --- Keeps its neighbours from being fused, which would cost a compile, and orders nothing.
  function kit.gap()
    ctx:launch(compiled.nothing, 1)
  end
end

local function add_host_tasks(kit, ctx)
  function kit.host_mix(n, y, x, k, keep)
    local y1, y2, y3, y4 = layout(y)
    local x1, x2, x3, x4 = layout(x)
    ctx:host_launch(function(target, source)
      for i = 0, n - 1 do
        kernels.twins.mix(i, n, k, keep, target, y1, y2, y3, y4, source, x1, x2, x3, x4)
      end
    end, keep == 1 and y:rw() or y:write(), x:read())
  end

  function kit.host_see(label, n, x)
    ctx:host_launch(function(source)
      kit.see_memory(label, source, 0, n)
    end, x:read())
  end

  function kit.host_see_behind(label, token, memory)
    ctx:host_launch(function()
      kit.see_memory(label, memory, 0, 4)
    end, token:read())
  end

  function kit.library_copy(n, y, x)
    ctx:task(y:write(), x:read()):run(function(stream, target, source)
      if stream == nil then
        ffi.copy(target, source, n * kit.element_size)
      else
        driver = driver or ffi.load("libcuda.so.1")
        assert(driver.model_copy(target, source, n * kit.element_size, stream) == 0)
      end
    end)
  end

  function kit.library_nothing(_, y, x)
    ctx:task(y:rw(), x:read()):run(function() end)
  end
end

local function add_log(kit)
  kit.log = {}

  function kit.see(label, values)
    kit.log[label] = kit.log[label] or {}
    append(kit.log[label], values)
  end

  --- Sees a view of `count` elements. It may be refused, but only if all of them are undefined.
  function kit.get(label, view, count)
    local ok, values = pcall(view.get, view)
    assert(ok or values:find("is read before any write to it"), values)
    for _ = 1, ok and 1 or count do
      kit.see(label, ok and values or -1)
    end
  end

  function kit.see_memory(label, memory, first, count)
    local values = {}
    for i = 1, count do
      values[i] = memory[first + i - 1]
    end
    kit.see(label, values)
  end
end

--- `world` has the `compiled` kernels, the `element` type of memory, `places`, a `stream`,
--- and `variable(ctx, name)`.
return function(ctx, world)
  local kit = {
    is_model = world.is_model,
    cuda = world.compiled,
    lua = kernels.lua,
    indivisible = kernels.indivisible,
    places = world.places,
    stream = world.stream,
    element_size = ffi.sizeof(world.element),
    kept = {},
  }
  add_kernels(kit, ctx, world.compiled)
  add_host_tasks(kit, ctx)
  add_log(kit)
  add_failures(kit, ctx, kit.is_model)

  --- Starts the module's variables afresh, and gives the one that kernels change.
  function kit.variables(k)
    kit.weights = world.variable(ctx, "weights"):set(kit.values(24, k + 1))
    local variable = world.variable(ctx, "variable"):set(kit.values(24, k))
    ctx:launch(world.compiled.to_hidden, 1, k, 0, variable)
    return variable
  end

  function kit.values(count, k)
    local values = {}
    for i = 1, count do
      values[i] = (k + 37 * i) % 1000
    end
    return values
  end

  function kit.write(memory, first, count, k)
    for i, value in ipairs(kit.values(count, k)) do
      memory[first + i - 1] = value
    end
    return memory
  end

  --- Changes the memory under a slice, and says so.
  function kit.change(view, memory, first, count, k)
    kit.write(memory, first, count, k)
    view:touch()
  end

  function kit.memory(count, k)
    return kit.write(world.array(count), 0, count, k)
  end

  --- Memory that every device reaches and the runtime knows nothing of.
  function kit.raw_memory()
    local data, memory = ctx:pinned("i32", 4)
    table.insert(kit.kept, data)
    return memory
  end

  function kit.await(data)
    repeat
      ctx:poll()
    until data:ready()
  end

  function kit.on(place, body)
    ctx:push_affinity(place)
    body()
    ctx:pop_affinity()
  end

  kit.ABANDONED = {}

  --- A scope whose body ends in `error(kit.ABANDONED)`.
  function kit.abandon(body)
    local _, failure = pcall(ctx.scope, ctx, body)
    assert(failure == kit.ABANDONED, failure)
  end

  return kit
end
