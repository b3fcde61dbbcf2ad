---@meta _

-- What `require "moonflow.busted"` adds to busted's `assert`. Each side is data, an expression, or
-- what `get` would give.

---@class luassert.internal
---@field data_equal fun(expected: any, actual: any, note?: string)
---@field data_near fun(expected: any, actual: any, tolerance: number, note?: string)
