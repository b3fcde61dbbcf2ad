local support = require "spec.support.backends"
local find_python = require "spec.support.python"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"
local ffi = require "ffi"
local mf = require "moonflow"

ffi.cdef [[
  typedef struct spec_tensor {
    uint32_t major, minor; void *manager; void (*deleter)(void *); uint64_t flags;
    void *data; int32_t device_type, device_id, rank; uint8_t code, bits; uint16_t lanes;
    int64_t *shape, *strides; uint64_t byte_offset;
  } spec_tensor;
  void spec_mark_deleted(void *) asm("sem_post");
]]

local built, problem = pcall(function()
  local ctx = mf.context { device = "cpu" }
  ctx:from_dlpack(ctx:zeros("u8", 1):to_dlpack())
  ctx:finalize()
end)
if not built and problem:find("libdlpack-dev", 1, true) then
  return pending("DLPack (needs libdlpack-dev)")
end

local function export(data)
  return ffi.cast("spec_tensor *", data:to_dlpack())
end

--- A tensor of the host's over the doubles 0 to 7. Its deleter may run on any thread, so it is no
--- Lua function: sem_post adds 1 to the first word, which is `major`.
local function host_tensor(fields)
  local kept = {
    values = ffi.new("double[8]", 0, 1, 2, 3, 4, 5, 6, 7),
    shape = ffi.new("int64_t[5]", fields.shape or { 2, 3 }),
    strides = fields.strides and ffi.new("int64_t[5]", fields.strides),
    block = ffi.new("spec_tensor[1]"),
  }
  local tensor = kept.block[0]
  tensor.major, tensor.device_type, tensor.rank = 1, 1, 2
  tensor.code, tensor.bits, tensor.lanes = 2, 64, 1
  for key, value in pairs(fields) do
    tensor[key] = kept[key] or value
  end
  tensor.data, tensor.shape, tensor.deleter = kept.values, kept.shape, ffi.C.spec_mark_deleted
  kept.pointer = kept.block + 0
  function kept.deletions()
    return tensor.major - (fields.major or 1)
  end
  return kept
end

fixtures.describe("DLPack", function(device, current)
  local ctx
  current(function(context) ctx = context end)

  it("describes a tile where it lies", function()
    local data = ctx:zeros("bf16", 4, 6)
    local whole, tile = export(data), export(data:view({ 1, 2 }, { 2, 3 }))
    assert.same({ 1, device == "cpu" and 1 or 2, 0, 4, 16, 1, 2, 0 }, { tile.major,
      tile.device_type, tile.device_id, tile.code, tile.bits, tile.lanes, tile.rank,
      tonumber(tile.flags) })
    assert.is_true(tile.shape[0] == 2 and tile.shape[1] == 3)
    assert.is_true(tile.strides[0] == 6 and tile.strides[1] == 1)
    assert.equal(16, ffi.cast("char *", tile.data) - ffi.cast("char *", whole.data))
    whole.deleter(whole)
    tile.deleter(tile)
  end)

  it("shares memory with another context, which may outlive the first", function()
    local first = mf.context { device = device }
    local data = first:from("i32", { 1, 2, 3 })
    local shared = ctx:from_dlpack(data:to_dlpack())
    shared:slice(0, 1):fill(7)
    ctx:sync()
    assert.same({ 7, 2, 3 }, data:get())
    data:free()
    first:zeros("i32", 3):get()
    first:finalize()
    assert.same({ 7, 2, 3 }, shared:get())
  end)

  it("keeps program order between data and its own import, and in an earlier graph", function()
    local data = ctx:zeros("f64", 1000)
    local graph = ctx:record(function()
      ctx:parallel_for(#data, function(i) data[i] = data[i] + 1 end)
    end)
    graph:launch()
    local twin = ctx:from_dlpack(data:to_dlpack())
    for _ = 1, 10 do
      graph:launch()
      ctx:parallel_for(#twin, function(i) twin[i] = 2 * twin[i] end)
    end
    assert.equal(3070, data:get()[1000])
  end)

  it("brings evicted data back, and then never evicts it", function()
    local small = mf.context { device = device, memory_bytes = 2 ^ 20 }
    local data = small:data("f64", 2 ^ 16):fill(5)
    local function crowd()
      small:zeros("u8", 2 ^ 20):slice(0, 1):get()
    end
    crowd()
    assert.is_true(small:stats().evictions > 0)
    local shared = ctx:from_dlpack(data:to_dlpack())
    crowd()
    assert.equal(5, shared:get()[2 ^ 16])
    data:fill(6)
    small:finalize()
    assert.equal(6, shared:get()[1])
  end)

  it("exports wrapped and pinned host memory itself, written back", function()
    local first = mf.context { device = device }
    local memory = ffi.new("float[2]")
    local wrapped = export(first:wrap("f32", memory, 2):fill(3))
    local pinned = export(first:pinned("f32", 2 ^ 20):fill(4))
    assert.is_true(wrapped.data == memory and memory[1] == 3)
    first:finalize()
    assert.same({ 1, 1 }, { wrapped.device_type, pinned.device_type })
    assert.equal(4, ffi.cast("float *", pinned.data)[2 ^ 20 - 1])
    wrapped.deleter(wrapped)
    pinned.deleter(pinned)
  end)

  it("lets the other side write data that has no value yet", function()
    local data = ctx:data("u8", 2)
    ctx:from_dlpack(data:to_dlpack()):fill(9)
    assert.same({ 9, 9 }, data:get())
  end)

  it("carries read-only both ways", function()
    local twin = ctx:from_dlpack(ctx:zeros("u8", 2):read_only():to_dlpack())
    support.raises("invalid_value", "read.only", function() twin:fill(1) end)
  end)

  it("waits for host tasks, and raises the failure of a task that wrote the data", function()
    local data, index = ctx:zeros("i32", 2), ctx:from("i32", { 5 })
    ctx:host_launch(function(values) values[1] = 8 end, data)
    assert.same({ 0, 8 }, ctx:from_dlpack(data:to_dlpack()):get())
    ctx:parallel_for(1, function(i) data[index[i]] = 1 end)
    support.raises("out_of_bounds", nil, function() data:to_dlpack() end)
  end)

  it("refuses to export what has no lasting memory of numbers", function()
    local data = ctx:zeros("u8", 1)
    support.raises("invalid_value", "only numbers", function() ctx:token():to_dlpack() end)
    support.raises("unsupported", "only numbers", function() ctx:zeros(mf.vec3f, 1):to_dlpack() end)
    local temp
    ctx:record(function() temp = ctx:temp("u8", 1):fill(0) end)
    support.raises("invalid_state", "temp", function() temp:to_dlpack() end)
    support.raises("invalid_state", "to_dlpack", function()
      ctx:record(function() data:to_dlpack() end)
    end)
    data:free()
    support.raises("invalid_state", "freed", function() data:to_dlpack() end)
  end)

  it("imports from an offset, and calls the deleter once, after the last task", function()
    local tensor = host_tensor { byte_offset = 16, shape = { 1, 3 }, strides = { 99, 1 } }
    local data, copy = ctx:from_dlpack(tensor.pointer), ctx:data("f64", 3)
    local graph = ctx:record(function() copy:copy(data) end)
    data:free()
    graph:launch()
    assert.same({ 2, 3, 4 }, copy:get())
    assert.equal(0, tensor.deletions())
    ctx:finalize()
    assert.equal(1, tensor.deletions())
  end)

  it("leaves a tensor that it refuses to the caller", function()
    local function refuses(code, pattern, fields)
      local tensor = host_tensor(fields)
      support.raises(code, pattern, function() ctx:from_dlpack(tensor.pointer) end)
      ctx:sync()
      assert.equal(0, tensor.deletions())
    end
    refuses("unsupported", "version 1", { major = 2 })
    refuses("unsupported", "not contiguous", { strides = { 1, 2 } })
    refuses("unsupported", "5 dimensions", { rank = 5 })
    refuses("unsupported", "8 bits", { bits = 8 })
    refuses("unsupported", "2 lanes", { lanes = 2 })
    refuses("unsupported", "device type 10", { device_type = 10 })
    refuses("invalid_value", "dimension of %-1", { shape = { 2, -1 } })
    refuses("invalid_value", "overflows", { shape = { 2 ^ 40, 2 ^ 40 } })
    refuses("invalid_value", "misaligned", { byte_offset = 1 })
    support.raises("invalid_value", "NULL", function() ctx:from_dlpack(ffi.new("void *")) end)
    support.raises("invalid_value", "FFI pointer", function() ctx:from_dlpack(7) end)
  end)
end)

describe("DLPack in one process", function()
  local function exchange(library, device, test, needs)
    local python = find_python(test)
    if not python then
      return pending(("needs Python with %s: set MOONFLOW_PYTHON"):format(needs))
    end
    assert.equal("ok\n", (programs.succeed {
      python, "spec/support/dlpack_peer.py", library, "libluajit-5.1.so.2", device = device,
    }))
  end

  it("goes both ways with NumPy", function()
    exchange("numpy", "cpu", "import numpy; numpy.ones(1).__dlpack__(max_version=(1, 0))",
      "NumPy 2.1")
  end)

  support.gpu_it("goes both ways with PyTorch", function()
    exchange("torch", "cuda",
      "import torch; torch.ones(1, device='cuda').__dlpack__(max_version=(1, 0))", "PyTorch 2.9")
  end)
end)
