-- Where stand_in_driver.c was built.
local lfs = require "lfs"
local programs = require "spec.support.programs"

local folder = programs.build .. "/stand-in"

return {
  folder = folder,
  present = lfs.attributes(folder .. "/libcuda.so.1") ~= nil,
  ABSENT = "a stand-in driver (needs `make test`, with the CUDA Toolkit)",
}
