local ffi = require "ffi"
local support = require "spec.support.backends"
local fixtures = require "spec.support.fixtures"
local mf = require "moonflow"

local kernels = fixtures.kernels

local NON_BLOCKING, WAIT_UNTIL_EQUAL = 1, 1

describe("a host with CUDA code of its own", function()
  local cuda = support.has_gpu and require "spec.support.cuda"

  --- A spec whose body gets a context and a stream of the host's.
  local function host_it(name, body)
    support.gpu_it(name, function()
      local ctx = mf.context { device = "cuda:0" }
      cuda.with_context(function()
        local stream = cuda.make("cuStreamCreate", NON_BLOCKING)
        body(ctx, stream)
        ctx:finalize()
        cuda.call("cuStreamDestroy_v2", stream)
      end)
    end)
  end

  --- Makes a stream stand still until the function that is returned is called.
  local function hold(ctx, stream)
    local flag = fixtures.flags(ctx, 1)
    cuda.call("cuStreamWaitValue32_v2", stream, flag(), 1, WAIT_UNTIL_EQUAL)
    return function()
      ctx:flush()
      flag()[0] = 1
    end
  end

  local function wrap_device_words(ctx, count)
    local memory = cuda.make("cuMemAlloc_v2", 4 * count)
    return ctx:wrap("u32", memory, count, { place = mf.place.device("cuda:0") }), memory
  end

  local function count_once(ctx, d, place)
    ctx:launch(kernels.count, { grid = 1, block = 1, place = place }, d)
  end

  host_it("has its stream's work done before the first task on that place", function(ctx, stream)
    local d, memory = wrap_device_words(ctx, 1)
    local place, registry = mf.place.stream(stream), ctx:resources()
    count_once(ctx, ctx:scalar("u32"), place)
    ctx:sync()
    local entries, go = registry:size(), hold(ctx, stream)
    cuda.call("cuMemsetD32Async", memory, 40, 1, stream)
    count_once(ctx, d:write(), place)
    go()
    assert.same({ 41 }, d:get())
    assert.is_true(registry:pools(place).compute:next() == stream)
    assert.same({ "stream", entries }, { place.kind, registry:size() })
    d:detach()
    cuda.call("cuMemFree_v2", memory)
  end)

  host_it("orders its stream and the tasks by acquire and release", function(ctx, stream)
    local d, memory = wrap_device_words(ctx, 1)
    local _, result = ctx:pinned("u32", 1)
    count_once(ctx, d)
    ctx:sync()
    local go = hold(ctx, stream)
    cuda.call("cuMemsetD32Async", memory, 40, 1, stream)
    count_once(ctx, d:acquire(stream))
    d:release(stream)
    cuda.call("cuMemcpyDtoHAsync_v2", result, memory, 4, stream)
    go()
    cuda.call("cuStreamSynchronize", stream)
    assert.equal(41, result[0])
    d:detach()
    cuda.call("cuMemFree_v2", memory)
  end)

  host_it("waits for all work on the stream of a fence", function(ctx)
    local flag = fixtures.flags(ctx, 1)
    ctx:launch(kernels.slow_write, fixtures.ONE, flag(), 5)
    cuda.call("cuStreamSynchronize", ctx:fence())
    assert.equal(5, flag()[0])
  end)

  host_it("launches a graph's executable itself", function(ctx)
    local total = ctx:scalar("u32")
    local graph = ctx:record(function() count_once(ctx, total) end)
    for value = 10, 20, 10 do
      total:set(value)
      cuda.call("cuGraphLaunch", graph:exec(), graph:stream())
      count_once(ctx, total)
      assert.equal(value + 2, total:get())
    end
  end)

  host_it("embeds a graph as a child of its own", function(ctx)
    local total = ctx:scalar("u32", 10)
    local graph = ctx:record(function() count_once(ctx, total) end)
    local before, outer = ctx:stats().instantiations, cuda.make("cuGraphCreate", 0)
    cuda.make("cuGraphAddChildGraphNode", outer, nil, 0, graph:graph())
    assert.equal(before, ctx:stats().instantiations)
    local exec = cuda.make("cuGraphInstantiateWithFlags", outer, 0)
    cuda.call("cuGraphLaunch", exec, graph:stream())
    cuda.call("cuGraphLaunch", exec, graph:stream())
    assert.equal(12, total:get())
    cuda.call("cuGraphExecDestroy", exec)
    cuda.call("cuGraphDestroy", outer)
  end)

  host_it("runs tasks on a green context, which has a pool of its own", function(ctx)
    local total, place = ctx:scalar("u32"), mf.place.green("cuda:0", 16)
    count_once(ctx, total)
    ctx:sync()
    local entries = ctx:resources():size()
    count_once(ctx, total, place)
    ctx:scope(function() count_once(ctx, total, place) end)
    assert.same({ 3, "green", entries }, { total:get(), place.kind, ctx:resources():size() })
  end)

  if cuda and not cuda.has_blas then
    pending("calls cuBLAS in a task (needs libcublas)")
    return
  end

  host_it("calls cuBLAS in a task, at the root and in a graph", function(ctx)
    local blas, two = cuda.make("cublasCreate_v2"), ffi.new("double[1]", 2)
    local x, y = ctx:from("f64", { 1, 2 }), ctx:zeros("f64", 2)
    local function step()
      ctx:task(x:read(), y:rw()):run(function(stream, source, target)
        cuda.call("cublasSetStream_v2", blas, stream)
        cuda.call("cublasDaxpy_v2", blas, 2, two, source, 1, target, 1)
      end)
      ctx:launch(kernels.add, 2, 2, 1, x)
    end
    step()
    local graph = ctx:record(step)
    graph:launch()
    graph:launch()
    assert.same({ 12, 18 }, y:get())
    cuda.call("cublasDestroy_v2", blas)
  end)
end)
