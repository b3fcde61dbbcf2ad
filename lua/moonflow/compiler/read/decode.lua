-- Turns LuaJIT's instructions into a few regular ones. A test and its jump become one instruction,
-- and a numeric `for` becomes a test at the top and a step that jumps back to it. What no kernel
-- may hold decodes to "refuse", so that it is an error only on a path that can run.

---@class mf.compiler.Instruction
---@field op string
---@field where string
---@field reads (integer|table)[] operands: a register, `{constant = v}` or `{cdata = c}`
---@field writes integer[] registers
---@field next integer|false the instruction that it falls through to
---@field target? integer the instruction that it may jump to
---@field [string] any

local OPCODES = {}
for name in string.gmatch([[
  ISLT ISGE ISLE ISGT ISEQV ISNEV ISEQS ISNES ISEQN ISNEN ISEQP ISNEP ISTC ISFC IST ISF ISTYPE ISNUM
  MOV NOT UNM LEN ADDVN SUBVN MULVN DIVVN MODVN ADDNV SUBNV MULNV DIVNV MODNV ADDVV SUBVV MULVV
  DIVVV MODVV POW CAT KSTR KCDATA KSHORT KNUM KPRI KNIL UGET USETV USETS USETN USETP UCLO FNEW TNEW
  TDUP GGET GSET TGETV TGETS TGETB TGETR TSETV TSETS TSETB TSETM TSETR CALLM CALL CALLMT CALLT ITERC
  ITERN VARG ISNEXT RETM RET RET0 RET1 FORI JFORI FORL IFORL JFORL ITERL IITERL JITERL LOOP ILOOP
  JLOOP JMP BNOT BAND BOR BXOR BSHL BSHR BSAR]], "%w+") do
  OPCODES[#OPCODES + 1] = name
end

local JUMP_BIAS = 0x8000
local LOCAL_UPVALUE, IMMUTABLE_UPVALUE = 0x8000, 0x4000

local function span(first, count)
  local registers = {}
  for k = 1, count do
    registers[k] = first + k - 1
  end
  return registers
end

local function jump_target(word, pc)
  return pc + 1 + word[3] + 256 * word[4] - JUMP_BIAS
end

-- An operand, by the letter that the opcode's name has for it.
local function operand(mode, field, prototype)
  if mode == "V" then
    return field
  elseif mode == "N" then
    return { constant = prototype.numbers[field] }
  elseif mode == "S" then
    return { constant = prototype.objects[field] }
  elseif mode == "P" then
    return field == 0 and {} or { constant = field == 2 }
  end
  return { constant = field }
end

-- Each decoder gets the fields a, b, c and d, with pc and prototype.
local decoders = {}

local function conditional(f, instruction)
  instruction.target = jump_target(f.prototype.words[f.pc + 1], f.pc + 1)
  instruction.next = f.pc + 2
  return instruction
end

local function comparison(test, jump_if, mode)
  return function(f)
    local reads = { f.a, operand(mode, f.d, f.prototype) }
    return conditional(f, { op = "compare", test = test, jump_if = jump_if, reads = reads })
  end
end

decoders.ISLT = comparison("lt", true, "V")
decoders.ISGE = comparison("lt", false, "V")
decoders.ISLE = comparison("le", true, "V")
decoders.ISGT = comparison("le", false, "V")
for mode in string.gmatch("VSNP", ".") do
  decoders["ISEQ" .. mode] = comparison("eq", true, mode)
  decoders["ISNE" .. mode] = comparison("eq", false, mode)
end

for name, jump_if in pairs { IST = true, ISF = false } do
  decoders[name] = function(f)
    return conditional(f, { op = "test", jump_if = jump_if, reads = { f.d } })
  end
  decoders[name .. "C"] = function(f)
    return conditional(f, { op = "test", jump_if = jump_if, reads = { f.d }, copy = f.a })
  end
end

for name, op in pairs { MOV = "move", NOT = "invert", LEN = "length" } do
  decoders[name] = function(f)
    return { op = op, reads = { f.d }, writes = { f.a } }
  end
end

local function arithmetic(operator, mode, swapped)
  return function(f)
    local other = operand(mode, f.c, f.prototype)
    local reads = swapped and { other, f.b } or { f.b, other }
    return { op = "arithmetic", operator = operator, reads = reads, writes = { f.a } }
  end
end

decoders.POW = arithmetic("pow", "V")
for _, name in ipairs { "ADD", "SUB", "MUL", "DIV", "MOD" } do
  decoders[name .. "VV"] = arithmetic(string.lower(name), "V")
  decoders[name .. "VN"] = arithmetic(string.lower(name), "N")
  decoders[name .. "NV"] = arithmetic(string.lower(name), "N", true)
end

-- The bit operators of newer versions mean what the library's functions do.
for name, operator in pairs {
  BAND = "band", BOR = "bor", BXOR = "bxor", BSHL = "lshift", BSHR = "rshift", BSAR = "arshift",
} do
  decoders[name] = arithmetic(operator, "V")
end

for name, operator in pairs { UNM = "neg", BNOT = "bnot" } do
  decoders[name] = function(f)
    return { op = "arithmetic", operator = operator, reads = { f.d }, writes = { f.a } }
  end
end

for name, mode in pairs { KSTR = "S", KNUM = "N", KPRI = "P" } do
  decoders[name] = function(f)
    return { op = "move", reads = { operand(mode, f.d, f.prototype) }, writes = { f.a } }
  end
end

function decoders.KSHORT(f)
  local value = f.d >= 0x8000 and f.d - 0x10000 or f.d
  return { op = "move", reads = { { constant = value } }, writes = { f.a } }
end

function decoders.KCDATA(f)
  return { op = "move", reads = { { cdata = f.prototype.objects[f.d] } }, writes = { f.a } }
end

function decoders.KNIL(f)
  return { op = "clear", writes = span(f.a, f.d - f.a + 1) }
end

function decoders.UGET(f)
  return { op = "upvalue", index = f.d, writes = { f.a } }
end

function decoders.GGET(f)
  return { op = "global", key = f.prototype.objects[f.d], writes = { f.a } }
end

for mode in string.gmatch("VB", ".") do
  decoders["TGET" .. mode] = function(f)
    return { op = "index", reads = { f.b, operand(mode, f.c) }, writes = { f.a } }
  end
  decoders["TSET" .. mode] = function(f)
    return { op = "store", reads = { f.b, operand(mode, f.c), f.a } }
  end
end

function decoders.TGETS(f)
  return { op = "index", reads = { f.b, operand("S", f.c, f.prototype) }, writes = { f.a } }
end

function decoders.TSETS(f)
  return { op = "store", reads = { f.b, operand("S", f.c, f.prototype), f.a } }
end

function decoders.TNEW(f)
  return { op = "table", template = {}, writes = { f.a } }
end

function decoders.TDUP(f)
  return { op = "table", template = f.prototype.objects[f.d], writes = { f.a } }
end

-- The first key is in the low bits of a constant.
function decoders.TSETM(f)
  return { op = "append", first = f.prototype.numbers[f.d] % 2 ^ 32, reads = { f.a - 1 },
    open = true }
end

function decoders.CAT(f)
  return { op = "concatenate", reads = span(f.b, f.c - f.b + 1), writes = { f.a } }
end

function decoders.VARG(f)
  return { op = "varargs", writes = span(f.a, f.b - 1) }
end

for mode in string.gmatch("VSNP", ".") do
  decoders["USET" .. mode] = function(f)
    return { op = "set_upvalue", index = f.a, reads = { operand(mode, f.d, f.prototype) } }
  end
end

-- An inner function copies the locals that never change, and `shares` the others.
function decoders.FNEW(f)
  local prototype = f.prototype.objects[f.d]
  local instruction = { op = "closure", prototype = prototype, reads = {}, writes = { f.a },
    sources = {}, shares = {} }
  local k = 0
  while prototype.upvalues[k] do
    local source = prototype.upvalues[k]
    local register = source % 256
    if source < LOCAL_UPVALUE then
      instruction.sources[k] = { upvalue = source }
    elseif source < LOCAL_UPVALUE + IMMUTABLE_UPVALUE then
      instruction.sources[k], instruction.shares[register] = { shared = register }, true
      instruction.reads[#instruction.reads + 1] = register ~= f.a and register or nil
    elseif register == f.a then
      instruction.sources[k] = { itself = true }
    else
      table.insert(instruction.reads, register)
      instruction.sources[k] = { operand = #instruction.reads }
    end
    k = k + 1
  end
  return instruction
end

-- An `open` call or return also takes all the results of the call before it.
local function call(f, argument_count, open)
  local reads = span(f.a + f.prototype.call_gap, argument_count)
  table.insert(reads, 1, f.a)
  return { op = "call", reads = reads, open = open }
end

for suffix, open in pairs { [""] = false, M = true } do
  local bias = open and 0 or 1
  decoders["CALL" .. suffix] = function(f)
    local instruction = call(f, f.c - bias, open)
    instruction.writes = span(f.a, f.b - 1)
    return instruction
  end
  decoders["CALL" .. suffix .. "T"] = function(f)
    local instruction = call(f, f.d - bias, open)
    instruction.op = "tail_call"
    instruction.next = false
    return instruction
  end
  decoders["RET" .. suffix] = function(f)
    return { op = "leave", reads = span(f.a, f.d - bias), open = open, next = false }
  end
end
decoders.RET0 = decoders.RET
decoders.RET1 = decoders.RET

-- Registers a to a + 2 hold the counter, the limit and the step; the body sees a + 3.
function decoders.FORI(f)
  return { op = "for_test", reads = span(f.a, 3), writes = { f.a + 3 }, target = f.target }
end

function decoders.FORL(f)
  local reads = { f.a, f.a + 2 }
  return { op = "for_step", reads = reads, writes = { f.a }, target = f.target - 1, next = false }
end

function decoders.LOOP()
  return { op = "nothing" }
end

function decoders.JMP(f)
  return { op = "nothing", target = f.target, next = false }
end
decoders.ISNEXT = decoders.JMP

-- The scope of the locals from register a on ends.
function decoders.UCLO(f)
  return { op = "close", first = f.a, target = f.target, next = false }
end

-- A generic `for` has its function, state and control in the three registers below a.
function decoders.ITERC(f)
  return { op = "call", reads = span(f.a - 3, 3), writes = span(f.a, f.b - 1), iterates = true }
end
decoders.ITERN = decoders.ITERC

function decoders.ITERL(f)
  return { op = "compare", test = "eq", jump_if = false, reads = { f.a, {} }, copy = f.a - 1,
    target = f.target }
end

function decoders.GSET()
  return { op = "refuse", construct = "assigning to a global" }
end

local function decode_word(prototype, pc)
  local word = prototype.words[pc]
  local name = OPCODES[word[1] + 1]
  if not decoders[name] then
    return { op = "refuse", construct = "the instruction " .. (name or word[1]) }
  end
  return decoders[name] {
    a = word[2],
    b = word[4],
    c = word[3],
    d = word[3] + 256 * word[4],
    target = jump_target(word, pc),
    pc = pc,
    prototype = prototype,
  }
end

---@param prototype mf.compiler.Prototype
---@return mf.compiler.Instruction[]
return function(prototype)
  local instructions = {}
  for pc = 1, #prototype.words do
    local instruction = decode_word(prototype, pc)
    instruction.where = prototype.source .. ":" .. (prototype.lines[pc] or "?")
    instruction.reads = instruction.reads or {}
    instruction.writes = instruction.writes or {}
    if instruction.next == nil then
      instruction.next = instruction.op ~= "refuse" and pc + 1
    end
    instructions[pc] = instruction
  end
  return instructions
end
