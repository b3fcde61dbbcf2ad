-- One of three ranks: runs every scenario, and prints the name of each that has passed.
package.path = arg[0]:match("^.*/") .. "?.lua;" .. package.path
local mpi = require "moonflow.mpi"

for _, scenario in ipairs(require "scenarios") do
  local ctx = mpi.context(scenario.options)
  local comm = mpi.world(ctx, { staged = arg[1] == "staged" })
  assert(comm.size == 3)
  scenario.body(ctx, comm)
  local passed = ctx:scalar("i32", 1)
  comm:allreduce(passed)
  if passed:get() == comm.size and comm.rank == 0 then
    print("passed: " .. scenario.name)
    io.stdout:flush()
  end
  ctx:finalize()
end
