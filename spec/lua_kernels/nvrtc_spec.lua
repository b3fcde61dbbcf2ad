-- What the Lua compiler writes is CUDA C too. This needs the toolkit but no GPU.
local emulator = require "spec.support.emulator"
local nvrtc = require "spec.support.nvrtc"
local random_functions = require "spec.support.random_functions"

if not nvrtc.present then
  pending("Lua kernels under NVRTC (needs a build with the CUDA Toolkit)")
  return
end

local SCRIPT = [[
local mf, random_functions = require "moonflow", require "spec.support.random_functions"
local ctx, x, out = mf.context { warnings = "off" }, {}, {}
for _, name in ipairs(random_functions.TYPES) do
  x[name], out[name] = ctx:data(name, 16), ctx:data(name, random_functions.ROWS, 16)
end
local fn = (function(...) local mf, x, out, n, k, a, yes, no = ...
  %s
  return function(i) %s end
end)(mf, x, out, 16, 3, 0.5, true, false)
for _, name in ipairs(random_functions.TYPES) do
  x[name]:set(require("ffi").new("char[128]"))
  out[name]:set(require("ffi").new("char[?]", 128 * random_functions.ROWS))
end
ctx:parallel_for(16, %s(fn))
pcall(ctx.sync, ctx)]]

describe("NVRTC compiles the kernel of", function()
  local function compile(body, rule)
    local _, sources = emulator.run(SCRIPT:format(random_functions.PRELUDE, body, rule or ""))
    nvrtc.assert_compiles(sources)
  end

  it("random functions", function()
    local first = random_functions.first_seed()
    for seed = first, first + random_functions.case_count(4) - 1 do
      compile((random_functions.body(seed, 0):gsub("@", "")))
    end
  end)

  it("records, 16-bit floats, arrays, tables of constants, failures and print", function()
    local script = [[
      local mf = require "moonflow"
      local Particle = mf.struct { { "position", mf.vec3f }, { "mass", "f16" }, { "tag", "u8" } }
      local ctx, list = mf.context(), {}
      local particles, sums, halves = ctx:zeros(Particle, 4), ctx:zeros(mf.vec3f, 1),
        ctx:zeros("bf16", 4)
      for k = 0, 99 do list[k] = k / 2 end
      ctx:parallel_for(4, function(i)
        local p, near, rng = particles[i], mf.array(Particle, 4), mf.rng(1, i)
        near[p.tag] = p
        p.mass = near[i].mass + list[p.tag] + mf.bitcast("f16", p.tag) + rng:normal()
        for k = 0, i do p.mass = p.mass + halves[p.tag + k] end
        mf.atomic_add(sums, 0, p.position)
        mf.atomic_max(halves, 0, mf.atomic_cas(halves, 1, 0, mf.atomic_add(halves, 2, 1)))
        assert(p.mass < 1e9)
        if p.tag > 0 then print(p.position, p.tag > 1, 1LL + i) print() end
      end)
      ctx:sync()]]
    nvrtc.assert_compiles(select(2, emulator.run(script)))
  end)

  it("every atomic and every function of math", function()
    local lines = {}
    for _, name in ipairs(random_functions.TYPES) do
      lines[#lines + 1] = ("mf.atomic_add(x.T, 0, mf.atomic_min(x.T, 1, mf.atomic_max(x.T, i, 2)))")
        :gsub("T", name)
      lines[#lines + 1] = ("mf.atomic_exchange(x.T, 0, mf.atomic_cas(x.T, 1, 2, 3))"
        .. (name:find("f")
        and "" or " mf.atomic_and(x.T, 0, mf.atomic_or(x.T, 1, mf.atomic_xor(x.T, i, "
        .. "2)))")):gsub("T", name)
    end
    local call = "do local p, q = math.%s(x.T[i], 3) x.T[i] = x.T[i] + p + (q or 0) end"
    for name, value in pairs(math) do
      if type(value) == "function" and not name:find("random") then
        lines[#lines + 1] = call:format(name):gsub("T", "f32")
        lines[#lines + 1] = call:format(name):gsub("T", "f64")
      end
    end
    compile(table.concat(lines, "\n"))
    compile(table.concat(lines, "\n"), "mf.fast")
  end)
end)
