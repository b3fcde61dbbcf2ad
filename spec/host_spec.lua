-- The scenarios in spec/host, whose sentences stand beside their code.
require("spec.support.host").declare(getfenv(), "inside a C host, the runtime", false)
