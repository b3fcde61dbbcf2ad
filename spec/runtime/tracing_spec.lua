local json = require "dkjson"
local support = require "spec.support.backends"
local dot = require "spec.support.dot"
local fixtures = require "spec.support.fixtures"
local programs = require "spec.support.programs"

local kernels = fixtures.kernels
local mf = require "moonflow"

-- Each name, and the text that stands for it.
local HOSTILE = {
  { 'a"]; n0 -> n0 [label="b' },
  { "back\\slash\\N\\" },
  { "<b>&lt;&amp;</b> {x|y} $(false) %s%n" },
  { "line\nbreak\t\1", "line break  " },
  { "größe €𝄞" },
  { "\255 \192\128 \224\128\128 \237\160\128 \244\144\128\128 \226\130", "? ?? ??? ??? ???? ??" },
}

support.describe("Tracing", function(device)
  local ctx, x, y

  before_each(function()
    ctx = mf.context { device = device, trace = true }
    x, y = ctx:zeros("f64", 8):named("x"), ctx:zeros("f64", 8):named("y")
  end)

  after_each(function()
    ctx:finalize()
  end)

  local function add(name, from, to)
    ctx:launch(kernels.axpy, { threads = #to, name = name }, #to, 1, from, to)
  end

  local function node(picture, text)
    local found = dot.find(picture, text)
    assert.equal(1, #found, text)
    return found[1]
  end

  --- Calls `check` with the picture of the body as a graph, and with that of all tasks.
  local function in_both_pictures(body, check)
    local graph = ctx:record(body)
    graph:launch()
    check(dot.parse(graph:dot()), graph:dot())
    check(dot.parse(ctx:dot()), ctx:dot())
  end

  it("labels a task with its name and its data", function()
    in_both_pictures(function()
      add("update", x, y)
    end, function(picture)
      assert.equal("update\nx (read)\ny (rw)", node(picture, "update").label)
    end)
  end)

  it("needs the option for a picture of all tasks", function()
    local plain = mf.context { device = device }
    support.raises("invalid_state", "trace", function()
      plain:dot()
    end)
    plain:finalize()
  end)

  it("draws every ordering of random tasks, and no edge that others imply", function()
    local tasks, state = {}, 1
    local function draw(count)
      state = state * 48271 % 2147483647
      return state % count
    end
    local function overlap(a, b)
      return math.abs(a - b) < 2
    end
    in_both_pictures(function()
      local cells = ctx:zeros("f64", 16)
      while #tasks < 60 do
        local task = { name = ("task %d."):format(#tasks + 1), from = draw(15), to = draw(15) }
        if not overlap(task.from, task.to) then
          tasks[#tasks + 1] = task
          add(task.name, cells:slice(task.from, 2), cells:slice(task.to, 2))
        end
      end
    end, function(picture)
      local follows = {}
      for k, later in ipairs(tasks) do
        follows[k] = {}
        for j = k - 1, 1, -1 do
          local earlier = tasks[j]
          local direct = overlap(earlier.to, later.to) or overlap(earlier.to, later.from)
            or overlap(earlier.from, later.to)
          local implied = false
          for between = j + 1, k - 1 do
            implied = implied or follows[k][between] and follows[between][j]
          end
          follows[k][j] = direct or implied
          local drawn = false
          for _, successor in ipairs(node(picture, earlier.name).successors) do
            drawn = drawn or successor.label == later.name
          end
          assert.equal(direct and not implied, drawn, earlier.name .. " " .. later.name)
        end
      end
    end)
  end)

  it("nests sections, loops and branches as the script does", function()
    local flag = ctx:scalar("i32", 1)
    in_both_pictures(function()
      ctx:section("solve", function()
        add("before", x, y)
        ctx:loop_while(flag, function()
          ctx:section("step", function()
            add("inside", y, x)
          end)
          ctx:branch(flag, function()
            add("chosen", x, y)
          end)
        end, { max = 2 })
      end)
      add("after", x, y)
    end, function(picture)
      assert.same({ "solve", "loop 1", "step", "branch 2" }, picture.clusters)
      assert.equal("solve", node(picture, "before").clusters)
      assert.equal("solve/loop 1/step", node(picture, "inside").clusters)
      assert.equal("solve/loop 1/branch 2", node(picture, "chosen").clusters)
      assert.equal("", node(picture, "after").clusters)
    end)
  end)

  it("draws the body of a loop that the host drives after its condition", function()
    local flag = ctx:data("i32")
    in_both_pictures(function()
      ctx:launch(kernels.below, { threads = 1, name = "decide" }, x, 1, flag)
      ctx:loop_while(flag, function()
        ctx:host_launch(function() end, y)
      end, { max = 1 })
    end, function(picture)
      assert.is_true(dot.reaches(node(picture, "decide"), node(picture, "host task")))
    end)
  end)

  it("puts fills, sets and copies in their section, which ends with its body", function()
    assert.is_false(pcall(ctx.section, ctx, "prepare", function()
      x:fill(1):set { 1, 2, 3, 4, 5, 6, 7, 8 }:copy(y)
      error("stop")
    end))
    y:fill(2)
    local found = {}
    for k, each in ipairs(dot.parse(ctx:dot()).nodes) do
      found[k] = each.clusters
    end
    assert.same({ "", "", "prepare", "prepare", "prepare", "" }, found)
  end)

  local function add_hostile_names()
    for _, name in ipairs(HOSTILE) do
      ctx:section(name[1], function()
        add(name[1], ctx:zeros("f64", 8):named(name[1]), y)
      end)
    end
    ctx:section(("long"):rep(9000), function()
      add(("€"):rep(9000), x, y)
    end)
  end

  it("keeps hostile names as text", function()
    in_both_pictures(add_hostile_names, function(picture)
      for k, name in ipairs(HOSTILE) do
        local text = name[2] or name[1]
        assert.equal(text, picture.clusters[k])
        assert.equal(text, node(picture, ("%s\n%s (read)"):format(text, text)).clusters)
      end
    end)
  end)

  local has_graphviz = programs.run { "dot", "-V" } == 0
  local graphviz_it = has_graphviz and it or pending
  graphviz_it("writes what Graphviz reads without a warning (needs dot)", function()
    in_both_pictures(add_hostile_names, function(picture, text)
      local path = programs.write(os.tmpname(), text)
      local plain, warnings = programs.succeed { "dot", "-Tplain", path }
      os.remove(path)
      assert.equal("", warnings)
      assert.equal(#picture.nodes, select(2, plain:gsub("\nnode ", "")))
      assert.equal(#picture.edges, select(2, plain:gsub("\nedge ", "")))
    end)
  end)

  describe("through the environment", function()
    local folder

    before_each(function()
      folder = programs.new_folder()
    end)

    after_each(function()
      programs.remove(folder)
    end)

    local function run(variable, text)
      local path = programs.write(folder .. "/s.lua", [[
        local mf = require "moonflow"
        local ctx = mf.context()
        local x, index = ctx:zeros("f64", 8), ctx:scalar("i32", 8)
      ]] .. text)
      return programs.run { device = device, variable, "luajit", path }
    end

    it("writes the picture at finalize, to a path that no shell has seen", function()
      local path = folder .. "/a $(b) 'c'.dot"
      assert.equal(0, (run("MOONFLOW_DOT=" .. path, "x:fill(1):fill(2) ctx:finalize()")))
      local picture = dot.parse(programs.read(path))
      assert.same({ 4, 2 }, { #picture.nodes, #picture.edges })
    end)

    it("writes a timeline in JSON, with one slice a launch in the order of its stream", function()
      local lines = { 'local add = mf.kernel "__global__ void add(double *x) { *x += 1; }"' }
      for _, name in ipairs(HOSTILE) do
        lines[#lines + 1] = ("ctx:launch(add, {threads = 1, name = %q}, x)"):format(name[1])
      end
      lines[#lines + 1] = "ctx:scope(function() x:fill(1) end) x:get() ctx:finalize()"
      assert.equal(0, (run("MOONFLOW_TRACE=" .. folder .. "/t.json", table.concat(lines, "\n"))))
      local text = programs.read(folder .. "/t.json")
      local trace, stop = json.decode(text)
      assert.matches("^%s*$", text:sub(stop))
      local names, ends, devices = {}, {}, {}
      for _, event in ipairs(trace.traceEvents) do
        if event.ph == "X" then
          names[#names + 1] = event.name
          assert.is_true(event.dur >= 0 and event.ts + 1 >= (ends[event.tid] or 0))
          ends[event.tid] = event.ts + event.dur
        elseif event.name == "process_name" then
          devices[event.args.name] = true
        end
      end
      local expected = { "fill", "fill" }
      for _, name in ipairs(HOSTILE) do
        expected[#expected + 1] = name[2] or name[1]
      end
      expected[#expected + 1] = "graph"
      assert.same(expected, { unpack(names, 1, #expected) })
      assert.is_true(devices[ctx.device])
    end)

    it("names a file that it cannot write", function()
      for _, variable in ipairs { "MOONFLOW_DOT=", "MOONFLOW_TRACE=" } do
        local status, _, errors = run(variable .. folder .. "/absent/f", "ctx:finalize()")
        assert.equal(1, status)
        assert.matches("io_error: cannot write .*absent/f", errors)
      end
    end)

    for where, form in pairs {
      ["at the root"] = "%s",
      ["in a scope"] = "ctx:scope(function() %s end)",
      ["in a loop"] = "ctx:loop(2, function() %s end)",
    } do
      it("names the guilty task under check " .. where, function()
        local status, output, errors = run("MOONFLOW_CHECK=1", form:format [[x:fill(1)
          ctx:parallel_for(1, function() x[0] = x[index[0] ] end)
          x:fill(2)]] .. " print('went on')")
        assert.same({ 1, "" }, { status, output })
        assert.matches("out_of_bounds: task %S*s.lua:5 ", errors)
      end)
    end
  end)
end)
