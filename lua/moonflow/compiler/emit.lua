-- Lays the graph out as a body (see src/moonflow_private.h). Blocks nest as their dominators do, so
-- a value is in scope wherever it is used, and paths meet by `goto`.

local Expressions = require "moonflow.compiler.expressions"

local format, concat = string.format, table.concat
local name_of, type_of = Expressions.name_of, Expressions.type_of

local FORMS = { "integer", "value" }
local MAX_INDENT = 16

---@class mf.compiler.Emitter
---@field graph mf.compiler.Graph
---@field request mf.compiler.Request
---@field expressions mf.compiler.Expressions
---@field before table<table, string[]> the lines that go ahead of a value, or end a block
---@field sites string[]
---@field lines string[]
---@field depth integer
---@field size table<mf.compiler.Block, integer> how many blocks each dominates
---@field edge_of table<mf.compiler.Block, integer> its place among its successor's predecessors
---@field meetings table<mf.compiler.Block, mf.compiler.Block[]> those below it that jumps enter
local Emitter = {}
Emitter.__index = Emitter

-- First the statements that have an effect, which ask for all the values that are needed.

function Emitter:note(owner, text, ...)
  self.before[owner] = self.before[owner] or {}
  table.insert(self.before[owner], format(text, ...))
end

-- Reports a failure and leaves the body.
function Emitter:failure(site, index, extent)
  local number = #self.sites
  local result = self.request.reduction and " 0" or ""
  self.sites[number + 1] = site
  return format("{ guard.fail(%d, f64(%s), %s); return%s; }", number, index, extent, result)
end

function Emitter:extent(check)
  local slot = check.access.slot
  return #slot.extents == 0 and "1"
    or format("%s.extent[%d]", self.expressions:data(slot), check.dimension - 1)
end

function Emitter:check_failure(check, index)
  local access = check.access
  local part = #access.extents > 1 and format("dimension %d of ", check.dimension) or ""
  local site = format("%s: %s%s", access.where, part, access.slot.name)
  return self:failure(site, index, self:extent(check))
end

local function stray(check)
  return format("stray%d_%d", check.access.id, check.dimension)
end

function Emitter:prepare_access(access)
  for _, check in ipairs(access.checks) do
    local index = self.expressions:index(access[check.dimension])
    local outside = format("if (!mf_inside(%s, %s))", index, self:extent(check))
    if access.deferred then
      self:note(access, "%s %s.note(%s); else", outside, stray(check), index)
    else
      self:note(access, "%s %s", outside, self:check_failure(check, index))
    end
  end
  if access.op == "store" then
    local text = self.expressions:as(access[#access], access.slot.type)
    if access.slot.use.element then
      self:note(access, "%s.set(%s);", self.expressions:data(access.slot), text)
    else
      self:note(access, "%s = %s;", self.expressions:place(access), text)
    end
  elseif access.op ~= "load" or access.deferred then
    self.expressions:get(access, access.integer and "integer" or "value")
  end
end

function Emitter:prepare_loop(header)
  local loop, entry = header.loop, header.predecessors[1]
  for _, check in ipairs(loop.hoisted or {}) do
    local up = loop.counter.step.constant > 0
    local first = self.expressions:as(loop.counter[1], "i64")
    local last = self.expressions:last(loop.counter.limit, up)
    local extent = self:extent(check)
    local index = format("mf_inside(%s, %s) ? %s : %s", first, extent, up and extent or "-1", first)
    self:note(entry, "if (!mf_all_inside(%s, %s, %s)) %s", up and first or last,
      up and last or first, extent, self:check_failure(check, index))
  end
  for _, check in ipairs(loop.deferred or {}) do
    local index = check.access[check.dimension]
    local index_type = index.integer and type_of(index, "integer")
      or select(2, self.expressions:index(index))
    self:note(entry, "mf_stray<%s> %s = {};", index_type, stray(check))
    self:note(header.no.values, "if (%s.seen) %s", stray(check),
      self:check_failure(check, stray(check) .. ".index"))
  end
  local cap = self.request.loop_passes
  for k = 2, cap and #header.predecessors or 0 do
    self.counts_passes = true
    self:note(header.predecessors[k], "if (++passes > %.0fULL) %s", cap,
      self:failure(loop.where, format("%.0fULL", cap), "-1"))
  end
end

function Emitter:prepare(block)
  if block.loop then
    self:prepare_loop(block)
  end
  for _, value in ipairs(block.values) do
    if value.extents then
      self:prepare_access(value)
    elseif value.op == "result" then
      self:note(value, "return %s;", self.expressions:as(value[1], self.request.result_type))
    end
  end
  if block.condition then
    self.expressions:get(block.condition, "value")
  end
end

-- Then the text, in order.

function Emitter:line(text, ...)
  local indent = string.rep("    ", math.min(self.depth, MAX_INDENT))
  self.lines[#self.lines + 1] = indent .. format(text, ...)
end

function Emitter:notes(owner)
  for _, text in ipairs(self.before[owner] or {}) do
    self:line("%s", text)
  end
end

-- Calls `visit(type, name, code)` on each form of `values` that is in use.
function Emitter:each_form(values, visit)
  for _, value in ipairs(values) do
    for _, form in ipairs(FORMS) do
      local code = self.expressions.code[form][value]
      if code then
        visit(type_of(value, form), name_of(value, form), code)
      end
    end
  end
end

function Emitter:statement(value)
  if not value.deferred then
    self:notes(value)
  end
  self:each_form({ value }, function(type_name, name, code)
    if value.deferred then
      self:line("%s %s = 0;", type_name, name)
      self:notes(value)
      self:line("    %s = %s;", name, code)
    else
      self:line("const %s %s = %s;", type_name, name, code)
    end
  end)
end

-- Sets the phis of the block's successor, all at once: one may read another.
function Emitter:copy_phis(block)
  local edge = self.edge_of[block]
  local copies, assigned, overlap = {}, {}, false
  self:each_form(block.jump.phis, function(type_name, name, codes)
    for word in string.gmatch(codes[edge], "%w+") do
      overlap = overlap or assigned[word]
    end
    if codes[edge] ~= name then
      assigned[name] = true
      copies[#copies + 1] = { type = type_name, name = name, code = codes[edge] }
    end
  end)
  for _, copy in ipairs(overlap and copies or {}) do
    self:line("const %s next%d_%s = %s;", copy.type, block.id, copy.name, copy.code)
    copy.code = format("next%d_%s", block.id, copy.name)
  end
  for _, copy in ipairs(copies) do
    self:line("%s = %s;", copy.name, copy.code)
  end
end

function Emitter:nested(opening, block)
  self:line("%s {", opening)
  self.depth = self.depth + 1
  self:blocks(block)
  self.depth = self.depth - 1
  self:line("}")
end

-- Returns the arm that is left to follow in the same scope, if any.
function Emitter:branch(block, meetings)
  local condition = self.expressions:get(block.condition, "value")
  local inner, outer = block.yes, block.no
  if not block.loop and self.size[outer] < self.size[inner] then
    condition, inner, outer = "!" .. condition, outer, inner
  end
  self:nested(format("if (%s)", condition), inner)
  if #meetings == 0 then
    return outer
  end
  self:nested("else", outer)
end

function Emitter:ending(block, meetings)
  self:notes(block)
  if block.condition then
    return self:branch(block, meetings)
  elseif block.jump ~= self.graph.exit then
    self:copy_phis(block)
    if block.jump ~= meetings[1] then
      self:line("goto block%d;", block.jump.id)
    end
  elseif not self.request.reduction then
    self:line("return;")
  end
end

-- Writes a block and all that it dominates.
function Emitter:blocks(block)
  while block do
    local meetings = self.meetings[block] or {}
    self:notes(block.values)
    for _, value in ipairs(block.values) do
      self:statement(value)
    end
    for _, meeting in ipairs(meetings) do
      self:each_form(meeting.phis, function(type_name, name)
        self:line("%s %s;", type_name, name)
      end)
    end
    local following = self:ending(block, meetings)
    for k = 1, #meetings - 1 do
      self:nested(format("block%d:", meetings[k].id), meetings[k])
    end
    block = following or meetings[#meetings]
    if block and not following then
      self:line("block%d:;", block.id)
    end
  end
end

-- Finds the blocks that are entered by jumps, under their dominators, and the size of each subtree.
function Emitter:survey()
  local blocks = self.graph.blocks
  for _, block in ipairs(blocks) do
    self.size[block] = 1
    for edge, predecessor in ipairs(block.predecessors) do
      self.edge_of[predecessor] = edge
    end
    local above = block.dominator
    if above and above.yes ~= block and above.no ~= block and block ~= self.graph.exit then
      self.meetings[above] = self.meetings[above] or {}
      table.insert(self.meetings[above], block)
    end
  end
  for k = #blocks, 2, -1 do
    local above = assert(blocks[k].dominator)
    self.size[above] = self.size[above] + self.size[blocks[k]]
  end
end

local function declaration(parameter, templates)
  if parameter.kind == "value" then
    return format("%s %s", parameter.type, parameter.name)
  elseif parameter.kind == "array" then
    local rank = #parameter.slot.extents
    return format("const mf_array<%s, %d> &%s", parameter.type, rank, parameter.name)
  end
  templates[#templates + 1] = "class E" .. #templates
  return format("E%d &%s", #templates - 1, parameter.name)
end

function Emitter:signature()
  local declarations, templates = { "const mf_guard &guard" }, {}
  for dimension = 0, #self.request.range - 1 do
    declarations[#declarations + 1] = "i64 index" .. dimension
  end
  for _, parameter in ipairs(self.expressions.parameters) do
    declarations[#declarations + 1] = declaration(parameter, templates)
  end
  local template = #templates > 0 and format("template <%s>\n", concat(templates, ", ")) or ""
  local result = self.request.reduction and self.request.result_type or "void"
  return format("%sMF_INLINE %s run(%s)", template, result, concat(declarations, ", "))
end

---@param graph mf.compiler.Graph
---@param request mf.compiler.Request
---@param data mf.compiler.Slot[]
---@return { source: string, sites: string, parameters: mf.compiler.Parameter[] }
return function(graph, request, data)
  local emitter = setmetatable({
    graph = graph,
    request = request,
    expressions = Expressions.new(),
    before = {},
    sites = {},
    lines = {},
    depth = 1,
    size = {},
    edge_of = {},
    meetings = {},
  }, Emitter)
  for _, slot in ipairs(data) do
    emitter.expressions:data(slot)
  end
  for _, block in ipairs(graph.blocks) do
    emitter:prepare(block)
  end
  emitter.expressions:complete()
  emitter:survey()
  if emitter.counts_passes then
    emitter:line("u64 passes = 0;")
  end
  emitter:blocks(graph.blocks[1])
  return {
    source = format("%s\n{\n%s\n}\n", emitter:signature(), concat(emitter.lines, "\n")),
    sites = concat(emitter.sites, "\n"),
    parameters = emitter.expressions.parameters,
  }
end
