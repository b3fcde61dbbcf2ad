rockspec_format = "3.0"
package = "moonflow"
version = "scm-1"

-- `luarocks make` builds the checkout that it runs in and ignores this. To install from a git URL,
-- see docs/install.md.
source = { url = "git+file:///usr/local/src/moonflow" }

description = {
  summary = "Runs CUDA work from plain sequential Lua",
  detailed = [[
    A script declares data and submits kernels, in Lua or CUDA C, in program order. Moonflow finds
    the dependencies, moves the data, and builds, caches and replays CUDA graphs. It needs LuaJIT
    2.1. Without a GPU it runs the same kernels on the CPU, through the host's C++ compiler.]],
  labels = { "cuda", "gpu", "luajit" },
}

supported_platforms = { "linux" }

-- Not "luajit": a LuaRocks that itself runs on Lua 5.1, as Debian's does, would refuse that.
dependencies = { "lua == 5.1" }

build = {
  type = "make",
  build_target = "build-rock/moonflow.so",
  install_target = "install-module install-types",
  variables = {
    BUILD = "build-rock",
    CFLAGS = "$(CFLAGS)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    MODULEDIR = "$(LIBDIR)",
    TYPESDIR = "$(PREFIX)/types",
  },
  copy_directories = { "docs", "examples" },
}
