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

  local function check_named_data(named, ...)
    native.check_none(...)
    if type(named) ~= "table" then
      native.wrong(named, "what to save", "a table of data by name")
    end
    for name, data in pairs(named) do
      native.check_text(name, "a name")
      if native.kind(data) ~= "data" then
        native.wrong(data, "the value of '" .. name .. "'", "data")
      end
    end
  end

  ---@param name "load"|"save"|"save_one" the function of moonflow.file.arrays
  ---@param kind "context"|"data"
  ---@param check function for the arguments after the path
  local function file_method(name, kind, check)
    return function(self, path, ...)
      native.allow("file access")
      if native.kind(self) ~= kind then
        native.wrong(self, "self", kind == "data" and "data" or "a context")
      end
      native.check_text(path, "the path")
      check(...)
      local arrays = native.script_require("moonflow.file.arrays")
      local ok, result = pcall(arrays[name], self, path, ...)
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

  Context.load = file_method("load", "context", function(_, ...) native.check_none(...) end)
  Context.save = file_method("save", "context", check_named_data)
  native.Data.save = file_method("save_one", "data", native.check_none)
end

return storage
