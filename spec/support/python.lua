-- Finds a Python for the specs that check against its packages. $MOONFLOW_PYTHON is tried first.
local programs = require "spec.support.programs"

--- The first interpreter in which `test` runs, such as "import numpy", or nil.
return function(test)
  local chosen = os.getenv("MOONFLOW_PYTHON") or "python"
  for _, python in ipairs { chosen, "python3", "/usr/bin/python3" } do
    if programs.run { python, "-c", test } == 0 then
      return python
    end
  end
end
