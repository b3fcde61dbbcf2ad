-- Data with a life outside the runtime: pinned memory, which its pointer keeps alive, and files.
local storage = {}

---@param Context table
---@param native table
function storage.install(_, Context, native)
  local data_of_pointer = setmetatable({}, { __mode = "k" })

  function Context:pinned(...)
    local data, pointer = native.pinned(self, ...)
    data_of_pointer[pointer] = data
    return data, pointer
  end

  ---@param name "load"|"save"
  ---@param kind "context"|"data"
  ---@param noun string
  local function file_method(name, kind, noun)
    return function(self, path, ...)
      native.allow("file access")
      if native.kind(self) ~= kind then
        native.wrong(self, "self", noun)
      end
      native.check_text(path, "the path")
      native.check_none(...)
      local npy = (native.script_require or require)("moonflow.npy")
      local ok, result = pcall(npy[name], self, path)
      if ok then
        return result
      end
      local code, message = string.match(tostring(result), "^moonflow: ([%l_]+): (.*)")
      if code then
        native.fail(code, message)
      end
      error(result, 0)
    end
  end

  Context.load = file_method("load", "context", "a context")
  native.Data.save = file_method("save", "data", "data")
end

return storage
