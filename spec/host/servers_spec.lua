-- Scopes in hosts that schedule Lua themselves: real nginx, on loopback, and real Tarantool.
local support = require "spec.support.backends"
local servers = require "spec.support.servers"

local absence = servers.absence("nginx") or servers.absence("Tarantool")
if absence then
  pending("inside nginx and Tarantool" .. absence)
  return
end

-- `resume` is copied before Moonflow is loaded, as other modules do. With `crowd` more requests or
-- fibers asleep in scopes of their own, Moonflow finds a scope by other means.
local OPENING = [[
local start, sleep = ...
local resume, kept = coroutine.resume, {}
local function create(body) -- nginx does not keep a coroutine alive while it runs
  kept[#kept + 1] = coroutine.create(body)
  return kept[#kept]
end
local ctx = require("moonflow").context { trace = true }
local x = ctx:scalar("f64", 1)
local function update(factor, term)
  ctx:parallel_for(1, function() x[0] = x[0] * factor + term end)
end
local function await(condition)
  while not condition() do sleep(0.001) end
end
local crowd, asleep, over = %d, 0, false
local crowded = {}
for k = 1, crowd do
  crowded[k] = start(function()
    ctx:scope(function()
      asleep = asleep + 1
      while not over do sleep(0.05) end
      assert(ctx:depth() == 1 and ctx:task_count() == 0)
    end)
  end)
end
await(function() return asleep == crowd end)
]]

local CLOSING = [[
over = true
for _, finish in ipairs(crowded) do finish() end
io.write(x:get())
]]

local EVERYWHERE = {
  { "keeps the tasks of a wrapped coroutine in its resumer's scope", 20, [[
    start(function()
      ctx:scope(function()
        update(1, 1)
        coroutine.wrap(function() update(10, 0) end)()
      end)
    end)()
  ]] },
  { "does so through several resumes and a sleep, in a loop", 210, [[
    start(function()
      ctx:loop(2, function()
        update(1, 1)
        assert(resume(create(function()
          coroutine.wrap(function()
            sleep(0.001)
            assert(coroutine.resume(create(function() update(10, 0) end)))
          end)()
        end)))
      end)
    end)()
  ]] },
  { "hides a scope and a section from others while their owner sleeps", 2, [[
    local opened, done
    local sleeper = start(function()
      assert(not pcall(ctx.section, ctx, "private", function()
        ctx:scope(function()
          update(10, 0)
          opened = true
          await(function() return done end)
          error("failed")
        end)
      end))
    end)
    await(function() return opened end)
    start(function()
      assert(not ctx:has_head())
      coroutine.wrap(function() update(1, 1) end)()
      assert(x:get() == 2)
    end)()
    done = true
    sleeper()
    assert(not ctx:dot():find("private"))
  ]] },
  { "hides the scope of a resumer whose coroutine sleeps", 20, [[
    local opened, done
    local sleeper = start(function()
      ctx:scope(function()
        assert(resume(create(function()
          opened = true
          await(function() return done end)
          update(10, 0)
        end)))
      end)
    end)
    await(function() return opened end)
    start(function() assert(resume(create(function() update(1, 1) end))) end)()
    assert(x:get() == 2)
    done = true
    sleeper()
  ]] },
  { "labels a coroutine's tasks with its resumer's section", 2, [[
    start(function()
      ctx:section("outer", function() coroutine.wrap(function() update(1, 1) end)() end)
    end)()
    ctx:sync()
    assert(ctx:dot():find("outer"))
  ]] },
  { "does not pass on a scope that was left open", 4, [[
    for _ = 1, 3 do
      start(function()
        assert(not ctx:has_head())
        coroutine.wrap(function() update(1, 1) end)()
        ctx:push()
        update(10, 0)
      end)()
    end
  ]] },
}

local ONLY = {
  nginx = {
    { "keeps the light threads of one request apart", 20, [[
      start(function()
        local done
        local other = ngx.thread.spawn(function()
          sleep(0.005)
          assert(resume(create(function() update(1, 1) end)))
          done = x:get()
        end)
        ctx:scope(function()
          assert(resume(create(function()
            update(10, 0)
            await(function() return done end)
          end)))
        end)
        assert(ngx.thread.wait(other) and done == 2)
      end)()
    ]] },
    { "discards the scope of a request that exits inside it", 4, [[
      for _ = 1, 3 do
        start(function()
          update(1, 1)
          ctx:scope(function()
            update(10, 0)
            ngx.exit(200)
          end)
        end)()
      end
    ]] },
  },
  Tarantool = {
    { "lets a coroutine take its scope to another fiber", 20, [[
      local moved, done
      local step = coroutine.wrap(function()
        ctx:scope(function()
          coroutine.yield()
          moved = true
          await(function() return done end)
          coroutine.wrap(update)(10, 0)
        end)
      end)
      step()
      local other = start(step)
      await(function() return moved end)
      update(1, 1)
      assert(x:get() == 2)
      done = true
      other()
    ]] },
    { "hides the main fiber's scope from the others", 20, [[
      ctx:scope(function()
        update(10, 0)
        start(function() update(1, 1) end)()
      end)
    ]] },
  },
}

for _, name in ipairs { "nginx", "Tarantool" } do
  support.describe("inside " .. name .. ", Moonflow", function(device)
    for _, cases in ipairs { EVERYWHERE, ONLY[name] } do
      for _, case in ipairs(cases) do
        local title, result, source = unpack(case)
        it(title, function()
          for _, crowd in ipairs { 0, 100 } do
            local script = OPENING:format(crowd) .. source .. CLOSING
            local status, output, stderr = servers.run(name, device, script)
            assert.same({ 0, tostring(result) }, { status, output }, stderr)
          end
        end)
      end
    end
  end)
end
