std = "luajit"
max_line_length = 100
include_files = { "**/*.lua", "*.rockspec", ".busted", ".luacheckrc" }
exclude_files = { "build*/**", ".*/**" }

files["spec"] = { std = "+busted" }
files["examples/testing"] = { std = "+busted" }

-- Definitions have parameters and no bodies.
files["types"] = { unused_args = false, ignore = { "241" } }
