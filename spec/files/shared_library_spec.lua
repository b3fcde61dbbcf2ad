local support = require "spec.support.backends"
local ffi = require "ffi"
require "moonflow"
local shared_library = require "moonflow.shared_library"

ffi.cdef 'double spec_cbrt(double) asm("cbrt");'

describe("a shared library", function()
  it("is opened once, under the first of its names that exists", function()
    local open = shared_library { files = { "libmoonflow-absent.so.1", "libm.so.6" } }
    assert.equal(2, open().spec_cbrt(8))
    assert.is_true(rawequal(open(), open()))
  end)

  it("names its package at first use when it is missing", function()
    local open = shared_library {
      purpose = "a spec", install = "Debian's libabsent1", files = { "libmoonflow-absent.so.1" },
    }
    support.raises("unsupported", "a spec needs .* libabsent1 .*absent.so.1", open)
  end)
end)
