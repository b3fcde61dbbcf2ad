-- Every job runs on this machine, over shared memory and the loopback interface.
local lfs = require "lfs"
local support = require "spec.support.backends"
local programs = require "spec.support.programs"
local stand_in = require "spec.support.stand_in_driver"

local MPIRUN = os.getenv("MPIRUN") or "mpirun"
local TIMED_OUT = 124

local PROLOGUE = [[
local mpi = require "moonflow.mpi"
local ctx = mpi.context()
local comm = mpi.world(ctx)
local x = ctx:zeros("f64", 2 ^ 17)
]]

local folder

setup(function()
  folder = programs.new_folder()
end)

teardown(function()
  programs.remove(folder)
end)

describe("without MPI, moonflow.mpi", function()
  it("says what to install", function()
    assert(lfs.link(programs.build .. "/moonflow.so", folder .. "/moonflow.so", true))
    local status, _, stderr = programs.run { folder = folder,
      "luajit", "-e", 'package.cpath = "./?.so" require "moonflow.mpi"' }
    assert.equal(1, status)
    assert.matches("moonflow: unsupported: [^\n]*libopenmpi%-dev and openmpi%-bin", stderr)
  end)
end)

if not lfs.attributes(programs.build .. "/moonflow/mpi_native.so") then
  pending("moonflow.mpi (needs MPI: install libopenmpi-dev and openmpi-bin)")
  return
end

--- Gives the job's exit status, stdout and stderr. A job that hangs fails the spec.
local function mpirun(device, ranks, ...)
  local status, output, stderr = programs.run { device = device, folder = folder,
    "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    "OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy=none", "OMPI_MCA_oob_tcp_if_include=lo",
    "OMPI_MCA_btl_tcp_if_include=lo", "UCX_NET_DEVICES=lo",
    "timeout", 120, MPIRUN, "-n", ranks, ... }
  assert.not_equal(TIMED_OUT, status, "the job hangs:\n" .. output .. stderr)
  return status, output, stderr
end

local function script(text)
  return programs.write(folder .. "/job.lua", PROLOGUE .. text)
end

--- The variable under which MPI says that it was built for CUDA.
local function claiming_cuda_support()
  local claim = programs.write(folder .. "/claim.c",
    "int MPIX_Query_cuda_support(void) { return 1; }")
  programs.succeed { "cc", "-shared", "-fPIC", claim, "-o", folder .. "/claim.so" }
  return "LD_PRELOAD=" .. folder .. "/claim.so"
end

local is_open_mpi = select(2, programs.run { MPIRUN, "--version" }):find("Open ?[MR]")

support.describe("moonflow.mpi", function(device)
  local function open_mpi_it(name, body)
    if is_open_mpi then
      it(name, body)
    else
      pending(name .. " (needs Open MPI)")
    end
  end

  for _, path in ipairs { "direct", "staged" } do
    describe(path == "staged" and "through host memory" or "by its default path", function()
      local status, output, stderr

      lazy_setup(function()
        status, output, stderr = mpirun(device, 3, "luajit", programs.root .. "/spec/mpi/rank.lua",
          path)
      end)

      for _, scenario in ipairs(require "spec.mpi.scenarios") do
        it(scenario.name, function()
          assert(output:find("passed: " .. scenario.name .. "\n", 1, true), stderr)
        end)
      end

      it("ends the job cleanly", function()
        assert.equal(0, status, stderr)
        assert.not_matches("moonflow:", stderr)
      end)
    end)
  end

  it("gives 0 or 1 for all and any on a single rank too", function()
    local status, output, stderr = mpirun(device, 1, "luajit", script [[
      for _, operation in ipairs { "all", "any", "sum" } do
        local values = ctx:from("i16", { 5, 0 })
        comm:allreduce(values, operation)
        io.write(table.concat(values:get()), " ")
      end]])
    assert.same({ 0, "10 10 50 " }, { status, output }, stderr)
  end)

  open_mpi_it("keeps device pointers from an MPI that has its CUDA support switched off", function()
    local status, _, stderr = mpirun(device, 2, "env", claiming_cuda_support(),
      "OMPI_MCA_opal_cuda_support=0", "luajit", script [[
        assert(not require("moonflow.mpi_native").is_cuda_aware())
        assert(comm.staged == (ctx.device:find("^cuda") ~= nil))
        comm:sendrecv(x:fill(comm.rank), 1 - comm.rank, x)
        assert(x:slice(0, 1):get()[1] == 1 - comm.rank)
      ]])
    assert.equal(0, status, stderr)
  end)

  it("leaves loops to the host exactly where ranks share a GPU", function()
    local status, _, stderr = mpirun(device, 2, "luajit", script [[
      local graph = ctx:record(function() ctx:loop(100, function() x:fill(1) end) end)
      local shared = ctx.device:find("^cuda") ~= nil and #require("moonflow").devices() == 2
      assert(pcall(graph.graph, graph) == not shared)
    ]])
    assert.equal(0, status, stderr)
  end)

  it("runs the snippet of its page", function()
    local snippet = assert(programs.read("docs/mpi.md"):match("```lua mpi\n(.-)```"))
    local status, _, stderr = mpirun(device, 2, "luajit",
      programs.write(folder .. "/snippet.lua", snippet))
    assert.equal(0, status, stderr)
  end)

  it("gives the bits of heat.lua in heat_mpi.lua, on 1, 2 and 4 ranks", function()
    local examples = programs.root .. "/examples/"
    local expected = programs.succeed { device = device, folder = folder,
      "luajit", examples .. "heat.lua", 67, 205 }
    for _, ranks in ipairs { 1, 2, 4 } do
      local status, output, stderr = mpirun(device, ranks, "luajit", examples .. "heat_mpi.lua",
        67, 205)
      assert.equal(0, status, stderr)
      assert.matches("device: " .. device .. ":0\nranks: " .. ranks, output)
      assert.equal(assert(expected:match("checksum: %x+")), output:match("checksum: %x+"))
    end
  end)
end)

describe("under a stand-in driver, mpi.context", function()
  if not stand_in.present then
    return pending(stand_in.ABSENT)
  end

  --- Gives each rank's device and host_loops, and stderr. `settings` holds the variables by rank.
  local function choices(settings)
    local job = programs.write(folder .. "/choose.lua", [[
      local mf, mpi = require "moonflow", require "moonflow.mpi"
      local create = mf.context
      function mf.context(options)
        local file = assert(io.open(arg[1], "w"))
        local context = create(options)
        file:write(context.device, " ", tostring(options.host_loops))
        file:close()
        return context
      end
      mpi.world(mpi.context(), { staged = true })]])
    local words = {}
    for rank, variables in ipairs(settings) do
      for word in ("%s env LD_LIBRARY_PATH=%s %s luajit %s choice-%d"):format(
        rank > 1 and ": -n 1" or "", stand_in.folder, variables, job, rank):gmatch("%S+") do
        words[#words + 1] = word
      end
    end
    local status, _, stderr = mpirun("auto", 1, unpack(words))
    assert.equal(0, status, stderr)
    return programs.read(folder .. "/choice-1") .. ", " .. programs.read(folder .. "/choice-2"),
      stderr
  end

  it("keeps loops on the device for ranks that have a GPU each", function()
    assert.equal("cuda:0 false, cuda:0 false", (choices { "GPUS=a", "GPUS=b" }))
    assert.equal("cuda:0 false, cuda:1 false", (choices { "GPUS=ab", "GPUS=ab" }))
  end)

  it("leaves loops to the host for ranks that share one, under any number", function()
    assert.equal("cuda:0 true, cuda:0 true", (choices { "GPUS=a", "GPUS=a" }))
    assert.equal("cuda:0 true, cuda:1 true", (choices { "GPUS=ab", "GPUS=ba" }))
  end)

  it("passes over a GPU that cannot be used, as mf.context does", function()
    local chosen, stderr = choices { "CAPABILITY=52", "CAPABILITY=52" }
    assert.equal("cpu:0 nil, cpu:0 nil", chosen)
    assert.matches("warning: running on the CPU", stderr)
  end)
end)

describe("an MPI job", function()
  local function ends_with(words, first_rank, second_rank)
    local status, _, stderr = mpirun("cpu", 2, "luajit",
      script(("if comm.rank == 0 then %s else %s end ctx:finalize()")
        :format(first_rank, second_rank)))
    assert.not_equal(0, status)
    assert.matches(words, stderr, nil, true)
  end

  it("ends with the message of a rank whose script fails", function()
    ends_with("job.lua:5: no input", "comm:recv(x, 1)", "error 'no input'")
  end)

  it("ends when the failing rank has a transfer queued that nobody answers", function()
    ends_with("job.lua:5: no input", "comm:recv(x, 1)", "comm:recv(x, 0) error 'no input'")
  end)

  it("ends when a failure cancels the send that the other rank waits for", function()
    ends_with("no input", "comm:recv(x, 1) comm:send(x, 1)", [[
      ctx:scope(function()
        ctx:host_launch(function() error "no input" end, x)
        comm:send(x, 0)
      end)
      comm:recv(x, 0)]])
  end)

  it("ends, and says why, when a rank exits early with success", function()
    ends_with("rank 1 has ended without sending what rank 0", "comm:recv(x, 1)", "os.exit(0)")
    ends_with("rank 1 has ended without receiving what rank 0", "comm:send(x, 1)", "return")
    ends_with("rank 1 has ended without the allreduce", "comm:allreduce(x)", "return")
  end)

  it("completes the transfers of a script that ends without waiting", function()
    local status, output, stderr = mpirun("cpu", 2, "luajit", script [[
      if comm.rank == 1 then return comm:send(x:fill(4), 0) end
      comm:recv(x, 1)
      print(x:slice(9, 1):get()[1])]])
    assert.same({ 0, "4\n" }, { status, output }, stderr)
  end)

  it("keeps its thread level when MPI is asked about CUDA", function()
    local status, _, stderr = mpirun("cpu", 1, "env", claiming_cuda_support(), "luajit", script [[
      local ffi = require "ffi"
      ffi.cdef "int MPI_Query_thread(int *);"
      local library = ffi.load(package.searchpath("moonflow.mpi_native", package.cpath))
      local before, after = ffi.new("int[1]"), ffi.new("int[1]")
      library.MPI_Query_thread(before)
      require("moonflow.mpi_native").is_cuda_aware()
      library.MPI_Query_thread(after)
      assert(after[0] == before[0], after[0])]])
    assert.equal(0, status, stderr)
  end)

  it("leaves finalizing to a host that has initialised MPI", function()
    local status, output, stderr = mpirun("cpu", 2, programs.build .. "/mpi/host", script [[
      comm:allreduce(x:fill(1))
      assert(x:slice(0, 1):get()[1] == 2)]])
    assert.same({ 0, ("the host has finalized MPI after 0 failures\n"):rep(2) },
      { status, output }, stderr)
  end)

  it("gives such a host the errors of both ranks when one script fails", function()
    local status, output, stderr = mpirun("cpu", 2, programs.build .. "/mpi/host", script [[
      assert(comm.rank == 0, "no input")
      comm:allreduce(x)
      ctx:sync()]])
    assert.same({ 0, ("the host has finalized MPI after 2 failures\n"):rep(2) },
      { status, output }, stderr)
    assert.matches("rank 1 has ended without the allreduce", stderr)
  end)
end)
