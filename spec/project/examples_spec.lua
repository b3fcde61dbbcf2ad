-- Examples check their own answers, so each only has to succeed. They are run from another folder.
local support = require "spec.support.backends"
local programs = require "spec.support.programs"

-- From SciPy: the norm of x by a direct solve, and the iterations of its CG.
local SOLUTIONS = {
  { name = "1138_bus", norm = 9.5738431252e+03, iterations = 1044 },
  { name = "494_bus", norm = 1.7526208579e+03, iterations = 409 },
  { name = "pts5ldd03", norm = 1.1324827839e+00, iterations = 34 },
}

local GENERAL = "%%MatrixMarket matrix coordinate real general\n"

local UNSOLVABLE = {
  truncated = GENERAL .. "2 2 2\n1 1 1\n",
  complex = "%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 1 0\n",
  ["not square"] = GENERAL .. "2 3 2\n1 1 1\n2 2 1\n",
  ["not symmetric"] = GENERAL .. "2 2 3\n1 1 2\n2 2 2\n1 2 1\n",
  ["diagonal is zero"] = GENERAL .. "2 2 1\n1 1 1\n",
  ["did not converge"] = GENERAL .. "2 2 4\n1 1 1\n2 2 1\n1 2 -1\n2 1 -1\n",
}

local function number_after(label, output)
  return assert(tonumber(("\n" .. output):match("\n" .. label .. ": (%S+)")), output)
end

local folder

setup(function()
  folder = programs.new_folder()
end)

teardown(function()
  programs.remove(folder)
end)

local function example(device, name, ...)
  return { device = device, folder = folder, "luajit", programs.root .. "/examples/" .. name, ... }
end

local function fails_in_one_line(cause, command)
  local status, output, stderr = programs.run(command)
  assert.matches("^[^\n]*" .. cause .. "[^\n]*\n$", stderr)
  assert.same({ 1, "" }, { status, output })
end

support.describe("the example", function(device)
  local function run(...)
    return (programs.succeed(example(device, ...)))
  end

  local function matrix(name)
    if not programs.matrices then
      pending(programs.NO_MATRICES)
    end
    return ("%s/%s.mtx"):format(programs.matrices, name)
  end

  local elsewhere = { ["pagerank.lua"] = true, ["cholesky.lua"] = true, ["heat_mpi.lua"] = true,
    ["llm.lua"] = true }
  for _, name in ipairs(programs.list("examples", "%.lua$")) do
    if not elsewhere[name] then
      it(name .. " finds its own answer right", function()
        assert.matches(device .. ":0", run(name), nil, true)
      end)
    end
  end

  for _, solver in ipairs { "cg.lua", "cg_cuda.lua" } do
    for _, known in ipairs(SOLUTIONS) do
      it(("%s solves %s as SciPy does"):format(solver, known.name), function()
        local output = run(solver, matrix(known.name))
        assert.near(known.norm, number_after("norm", output), 1e-8 * known.norm)
        assert.near(known.iterations, number_after("iterations", output), 0.05 * known.iterations)
        assert.is_true(number_after("residual", output) <= 1e-8, output)
        assert.is_true(number_after("time per iteration", output) > 0)
      end)
    end

    it(solver .. " says that west0067 is not symmetric", function()
      fails_in_one_line("not symmetric", example(device, solver, matrix("west0067")))
    end)

    it(solver .. " names in one line why it cannot solve a system", function()
      for cause, text in pairs(UNSOLVABLE) do
        fails_in_one_line(cause, example(device, solver, programs.write(folder .. "/a.mtx", text)))
      end
      fails_in_one_line("No such file", example(device, solver, "missing.mtx"))
    end)
  end

  it("pagerank.lua ranks the karate club as SciPy does", function()
    assert.matches("\nvertex 34: 0.10091918\nvertex 1: 0.09699729\nvertex 33: 0.07169323\n",
      run("pagerank.lua", matrix("karate")), nil, true)
  end)

  it("pagerank.lua follows links one way, and spreads the rank of a dead end", function()
    local path = programs.write(folder .. "/a.mtx", GENERAL .. "2 2 1\n1 2 5\n")
    local output = run("pagerank.lua", path)
    assert.near(20 / 57, number_after("vertex 1", output), 1e-8)
    assert.near(37 / 57, number_after("vertex 2", output), 1e-8)
  end)

  it("heat.lua gives the bits of plain Lua, and a picture", function()
    local output = run("heat.lua", 33, 205, "plate.png")
    local expected = programs.succeed { "luajit", "spec/support/plain_heat.lua", 33, 205,
      folder .. "/expected.png" }
    assert.equal(assert(expected:match("checksum: %x+")), output:match("checksum: %x+"))
    local picture = programs.read(folder .. "/plate.png")
    assert.equal("\137PNG\r\n\26\n\0\0\0\rIHDR\0\0\0\33\0\0\0\33", picture:sub(1, 24))
    assert.equal("IEND\174\66\96\130", picture:sub(-8))
  end)

  it("embed/ reloads its script and survives a broken one", function()
    local output = programs.succeed { programs.build .. "/examples/embed", device = device }
    assert.matches("loaded gravity.lua\ncould not load broken.lua[^\n]*broken.lua:%d+.*\n"
      .. "loaded wind.lua\n300 frames, 0 of 4096 particles wrong\n$", output)
  end)
end)

describe("the example", function()
  it("cholesky.lua says that it needs a GPU", function()
    fails_in_one_line("needs a CUDA GPU", example("cpu", "cholesky.lua"))
  end)

  support.gpu_it("cholesky.lua factors a matrix whose last tiles are smaller", function()
    local output = programs.succeed(example("cuda", "cholesky.lua", 1000, 192))
    assert.is_true(number_after("tiled", output) > 0)
    assert.is_true(number_after("one cusolverDnDpotrf", output) > 0)
  end)

  it("cg.lua names in one line a device that does not exist", function()
    fails_in_one_line("no_device", example("cuda:99", "cg.lua"))
  end)
end)
