-- Programs that have failed, kept because another generator would not draw them again.
--   luajit spec/model/regressions.lua DEVICE
local repeat_program = require("spec.model.check").repeat_program

local device = assert(arg[1], "usage: luajit spec/model/regressions.lua DEVICE")

-- A flush of another device's wrapped memory queues behind a host task.
repeat_program({ device = device, seed = 1 }, function(ctx, kit)
  local x, memory = ctx:from("i32", kit.values(24, 1)), kit.memory(24, 2)
  local wrapped = ctx:wrap("i32", memory, 24, { place = kit.places.other })
  kit.host_mix(24, wrapped, x, 3, 0)
  wrapped:flush()
  kit.await(wrapped)
  kit.see_memory(1, memory, 0, 24)
end)

-- Under check the host drives a loop, and its graph still takes the caller's stream.
repeat_program({ device = device, seed = 1, check = true }, function(ctx, kit)
  local x, y = ctx:from("i32", kit.values(24, 1)), ctx:zeros("i32", 24)
  ctx:record(function()
    ctx:loop(3, function()
      kit.mix(24, y, x, 5)
    end)
  end):launch { place = kit.places.stream }
  kit.see(1, y:get())
end)

-- A failure is passed on by a library task, and from one wrap of some memory to another.
repeat_program({ device = device, seed = 1 }, function(ctx, kit)
  local x, memory = ctx:from("i32", kit.values(24, 1)), kit.memory(24, 2)
  local first, second = ctx:wrap("i32", memory, 24), ctx:wrap("i32", memory, 24)
  local case = kit.case(1, function() kit.bad_index(x) end, function()
    kit.library_copy(24, first, x)
  end)
  case.read(second)
  case.close(true)
end)
