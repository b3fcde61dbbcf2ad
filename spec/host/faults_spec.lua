-- The scenarios in spec/host that inject faults.
require("spec.support.host").declare(getfenv(), "the runtime", true)
