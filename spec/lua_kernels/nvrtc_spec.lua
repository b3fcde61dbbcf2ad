-- What the Lua compiler writes is CUDA C too. This needs the toolkit but no GPU.
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"
local random_functions = require "spec.support.random_functions"
local mf = require "moonflow"

if not nvrtc.present then
  pending("Lua kernels under NVRTC (needs a build with the CUDA Toolkit)")
  return
end

describe("NVRTC compiles the body of", function()
  local folder, probe, ctx, x, out

  setup(function()
    folder = programs.new_folder()
    probe = nvrtc.build_probe(folder)
    ctx, x, out = mf.context { device = "cpu" }, {}, {}
    for _, name in ipairs(random_functions.TYPES) do
      x[name], out[name] = ctx:data(name, 16), ctx:data(name, random_functions.ROWS, 16)
    end
  end)

  teardown(function()
    ctx:finalize()
    programs.remove(folder)
  end)

  -- Makes the body a kernel of its own, with every parameter passed by value.
  local function compile(body)
    local text = "local mf, x, out, n, k, a, yes, no = ...\n%sreturn function(i) %s end"
    local chunk = assert(loadstring(text:format(random_functions.PRELUDE, body)))
    local fn = chunk(mf, x, out, 16, 3, 0.5, true, false)
    local source, accesses = mf.explain(fn, mf.box { 0, 16 })
    for k, access in ipairs(accesses) do
      local element = ("mf_direct<%s> %%1"):format(access.data.type)
      source = source:gsub(("E%%d+ &(p%d[,)])"):format(k - 1), element)
    end
    source = source:gsub("^.-MF_INLINE", "__global__"):gsub("&(%a+%d*[,)])", "%1")
    local prelude = programs.read("kernels/range.cuh") .. programs.read("kernels/lua.cuh")
    assert.matches("cubin\n$", probe("compile", 90, prelude .. source, "run"))
  end

  it("random functions", function()
    local first = random_functions.first_seed()
    for seed = first, first + random_functions.case_count(6) - 1 do
      compile((random_functions.body(seed, 0):gsub("@", "")))
    end
  end)

  it("every atomic and every function of math", function()
    local lines = {}
    for _, name in ipairs(random_functions.TYPES) do
      lines[#lines + 1] = ("mf.atomic_add(x.T, 0, mf.atomic_min(x.T, 1, mf.atomic_max(x.T, i, 2)))")
        :gsub("T", name)
    end
    local call = "do local p, q = math.%s(x.T[i], 3) x.T[0] = x.T[0] + p + (q or 0) end"
    for name, value in pairs(math) do
      if type(value) == "function" and not name:find("random") then
        lines[#lines + 1] = call:format(name):gsub("T", "f32")
        lines[#lines + 1] = call:format(name):gsub("T", "f64")
      end
    end
    compile(table.concat(lines, "\n"))
  end)
end)
