-- The choice of device and of NVRTC on other machines, which a stand-in driver plays.
local lfs = require "lfs"
local nvrtc = require "spec.support.nvrtc"
local programs = require "spec.support.programs"
local stand_in = require "spec.support.stand_in_driver"

if not stand_in.present then
  pending(stand_in.ABSENT)
  return
end

local folder

setup(function()
  folder = programs.new_folder()
  nvrtc.build_probe(folder)
end)

teardown(function()
  programs.remove(folder)
end)

--- Runs a command on the machine that `variables` describes, in which @ stands for the folder.
local function run_on(variables, ...)
  local command = { device = "auto", "CUDA_HOME=", "CUDA_PATH=", "CONDA_PREFIX=",
    "LD_LIBRARY_PATH=" .. stand_in.folder }
  for word in variables:gsub("@", folder):gmatch("%S+") do
    command[#command + 1] = word:find("^LD_") and word .. ":" .. stand_in.folder or word
  end
  for _, word in ipairs { ... } do
    command[#command + 1] = word
  end
  return programs.succeed(command)
end

local function write(path, text)
  programs.succeed { "mkdir", "-p", folder .. "/" .. path:match("^.*/") }
  programs.write(folder .. "/" .. path, text)
end

--- The files of an NVRTC, which are enough to choose it but not to load it.
local function add_library(path, major, minor)
  write(("%s/libnvrtc.so.%d"):format(path, major), "")
  write(("%s/libnvrtc-builtins.so.%d.%d"):format(path, major, minor), "")
end

local function add_headers(path, version)
  write(path .. "/cuda_fp16.h", "")
  write(path .. "/cuda.h", ("/* CUDA_VERSION */\n#define CUDA_VERSION %d\n"):format(version))
end

setup(function()
  for name, version in pairs { ["12.0"] = 12000, ["12.6"] = 12060, ["12.8"] = 12080,
    ["13.0"] = 13000 } do
    add_library(name .. "/lib64", math.floor(version / 1000), version % 1000 / 10)
    add_headers(name .. "/include", version)
  end
  add_library("wheel/cuda_nvrtc/lib", 12, 9)
  add_headers("wheel/cuda_runtime/include", 12090)
  add_library("bare/lib", 12, 6)
  write("broken/lib/libnvrtc.so.12", "not a library")
end)

--- The chosen library's folder and the headers, or the error.
local function choice(variables)
  local output = run_on(variables, folder .. "/probe", "identify")
    :gsub(folder:gsub("%p", "%%%0"), "@")
  local library, headers = output:match("nvrtc (%S+)/libnvrtc.-headers (%S*)")
  return library and library .. " " .. headers or output
end

--- A spec that needs a machine with no NVRTC 12 of its own, since that cannot be hidden.
local function without_own_it(name, body)
  it(name, function()
    if not choice("DRIVER=12040"):find("^unsupported") then
      return pending(name .. " (needs a machine with no NVRTC 12)")
    end
    body()
  end)
end

describe("the device auto", function()
  local CONTEXTS = [[
    local mf = require "moonflow"
    mf.context()
    local ctx = mf.context()
    io.write(ctx.device, ctx.device == "cpu:0" and " " .. ctx:scalar("i32", 7):get() or "")]]

  local function warns(variables, cause)
    local output, stderr = run_on(variables, "luajit", "-e", CONTEXTS)
    assert.equal("cpu:0 7", output)
    assert.matches("^%(command line%):2: moonflow: warning: running on the CPU[^\n]*\n$", stderr)
    assert.matches(cause, stderr)
  end

  it("takes a GPU that can be used, in silence", function()
    assert.same({ "cuda:0", "" }, { run_on("CUDA_HOME=@/12.8", "luajit", "-e", CONTEXTS) })
  end)

  it("takes the CPU in silence where the driver sees no GPU", function()
    for _, variables in ipairs { "INIT=100", "GPUS=", "INIT=100 DRIVER=11080" } do
      assert.same({ "cpu:0 7", "" }, { run_on(variables, "luajit", "-e", CONTEXTS) })
    end
  end)

  it("warns once of a driver that is too old", function()
    warns("DRIVER=12020", "the driver is for CUDA 12%.2; Moonflow needs 12%.4")
  end)

  it("warns once of a driver that does not start", function()
    warns("INIT=803", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH from cuInit")
  end)

  it("warns once of a card that is too old", function()
    warns("CAPABILITY=52", "Stand%-in a has compute capability 5%.2; Moonflow needs 6%.0")
  end)

  without_own_it("warns once where no NVRTC suits", function()
    warns("DRIVER=12080 CUDA_HOME=@/13.0", "no NVRTC from 12%.4 to 12%.x")
    warns("DRIVER=12080 CUDA_HOME=@/12.0", "libnvrtc%.so%.12 is 12%.0")
    warns("DRIVER=12080 CUDA_HOME=@/broken", "libnvrtc%.so%.12 does not load")
    warns("DRIVER=13000 CAPABILITY=70 CUDA_HOME=@/13.0", "NVRTC 13%.0 is too new for Stand%-in a")
  end)

  it("follows the option warnings, and has none for a device that is named", function()
    local output, stderr = run_on("DRIVER=12020", "luajit", "-e", [[
      local mf = require "moonflow"
      mf.context { warnings = "off" }
      mf.context { device = "cpu" }
      print(select(2, pcall(mf.context, { device = "cuda" })))
      print(select(2, pcall(mf.context, { warnings = "error" })))
      mf.on_warning = print
      mf.context { device = "auto" }]])
    assert.matches("no_device: [^\n]*12%.2.*invalid_value: [^\n]*12%.2.*:7: moonflow: warning",
      output)
    assert.equal("", stderr)
  end)
end)

describe("the NVRTC that is chosen", function()
  local NEWER = "@/12.8/lib64 @/12.8/include"

  it("is the first, if that suits", function()
    assert.equal("@/13.0/lib64 @/13.0/include",
      choice "DRIVER=13000 CUDA_HOME=@/13.0 CUDA_PATH=@/12.8")
    assert.equal("@/12.6/lib64 @/12.6/include",
      choice "DRIVER=13000 CUDA_HOME=@/12.6 CUDA_PATH=@/13.0")
  end)

  it("is not one that is too old, or does not load", function()
    assert.equal(NEWER, choice "CUDA_HOME=@/12.0 CUDA_PATH=@/12.8")
    assert.equal(NEWER, choice "CUDA_HOME=@/broken CUDA_PATH=@/12.8")
  end)

  it("is not one that is too new for the driver, or for any of the cards", function()
    assert.equal(NEWER, choice "DRIVER=12040 CUDA_HOME=@/13.0 CUDA_PATH=@/12.8")
    assert.equal(NEWER,
      choice "DRIVER=13000 GPUS=ab CAPABILITY=70 CUDA_HOME=@/13.0 CUDA_PATH=@/12.8")
  end)

  without_own_it("serves the other cards where none suits the oldest", function()
    assert.equal("@/13.0/lib64 @/13.0/include",
      choice "DRIVER=13000 GPUS=ab CAPABILITY=61 CUDA_HOME=@/13.0")
  end)

  without_own_it("may be a wheel's, behind an older one, and has the wheel's headers", function()
    assert.equal("@/wheel/cuda_nvrtc/lib @/wheel/cuda_runtime/include", choice
      "DRIVER=12080 CUDA_HOME=@/13.0 LD_LIBRARY_PATH=@/12.0/lib64:@/wheel/cuda_nvrtc/lib")
  end)

  without_own_it("gets headers from elsewhere only if they are no newer", function()
    assert.equal("@/bare/lib @/12.6/include",
      choice "CUDA_HOME=@/bare CUDA_PATH=@/12.0 CONDA_PREFIX=@/12.6")
    assert.equal("@/bare/lib @/12.0/include", choice "CUDA_HOME=@/bare CUDA_PATH=@/12.0")
    assert.equal("@/bare/lib ", choice "CUDA_HOME=@/bare CUDA_PATH=@/12.8 CONDA_PREFIX=@/13.0")
  end)

  local oldest = os.getenv("MOONFLOW_OLDEST_CUDA")
  if not (oldest and lfs.attributes(oldest)) then
    return pending("a real NVRTC 12.4 (needs MOONFLOW_OLDEST_CUDA)")
  end

  local machine = "DRIVER=13000 CAPABILITY=60 CUDA_HOME=@/13.0 CUDA_PATH=" .. oldest

  -- The result has no value yet, since a kernel that filled it would be refused first.
  it("compiles a reduce for Pascal, which gets as far as the driver", function()
    local output = run_on(machine, "luajit", "-e", [[
      local ctx = require("moonflow").context()
      print(pcall(function()
        ctx:reduce(ctx:data("f64", 1), "sum", 1e6, function(i) return i * 0.5 end)
        ctx:sync()
      end))]])
    assert.matches("^false.*from cuLibraryLoadData", output)
  end)

  it("compiles for Pascal with a real 12.4 that lies behind a newer one", function()
    assert.equal("cubin\n", (run_on(machine, folder .. "/probe", "compile", 60,
      "#include <cuda_fp16.h>\n__global__ void k() { static_assert(sizeof(half) == 2); }", "k")))
  end)
end)
