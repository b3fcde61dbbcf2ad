-- Damages a file's bytes at random, for fuzzing. $MOONFLOW_FUZZ multiplies the number of rounds.
local mutate = {}

mutate.scale = tonumber(os.getenv("MOONFLOW_FUZZ")) or 1

--- One to three edits: a byte changed, a piece cut or doubled, one of `words` put in, the end lost.
function mutate.bytes(text, words)
  for _ = 1, math.random(3) do
    local at, length = math.random(#text + 1), math.random(8)
    local before, after = text:sub(1, at - 1), text:sub(at)
    local edits = {
      string.char(math.random(0, 255)) .. after:sub(2),
      math.random(0, 9) .. after:sub(2),
      after:sub(length + 1),
      after:sub(1, length) .. after,
      words[math.random(#words)] .. after,
      words[math.random(#words)] .. after:sub(length + 1),
      "",
    }
    text = before .. edits[math.random(#edits)]
  end
  return text
end

return mutate
