-- Runs busted under the interpreter that runs this file, whichever one `busted` itself would pick.
require("busted.runner")({ standalone = false })
