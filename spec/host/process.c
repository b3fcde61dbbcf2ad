/* States that come and go, forks and exits. */
#include <sys/wait.h>
#include <unistd.h>

#include "own.h"
#include "script.h"

static const char visit_script[] =
    "local ending = ...\n"
    "local ctx = ending % 2 == 0 and ctx or require('moonflow').context()\n"
    "local y = ctx:wrap('i32', require('ffi').new('int[4096]'), 4096):fill(2)\n"
    "local graph = ctx:record(function() ctx:zeros('i32', 4096):copy(y) end)\n"
    "graph:launch()\n"
    "if ending < 2 then assert(y:slice(0, 1):get()[1] == 2) end\n"
    "if ending >= 4 then ctx:host_launch(function(p) p[0] = 1 end, y) end\n"
    "if ending >= 6 then ctx:push() ctx:push() y:fill(3) end\n";

static void visit(mf_context *context, int ending)
{
    lua_State *L = new_state();
    share(L, context, NULL);
    check_lua(__FILE__, __LINE__, L, luaL_loadstring(L, visit_script));
    lua_pushinteger(L, ending);
    check_lua(__FILE__, __LINE__, L, lua_pcall(L, 1, 0, 0));
    lua_close(L);
}

static int64_t bytes_reserved(mf_context *context)
{
    mf_stats stats;
    OK(mf_sync(context));
    OK(mf_context_stats(context, &stats));
    EQUAL(stats.bytes_in_use, 256);
    return (int64_t)stats.bytes_reserved;
}

SCENARIO(states_come_and_go, "threads",
         "keeps memory flat over 500 states, some closed with work in flight or a scope open")
{
    own_stream stream = own_open();
    int *memory = own_allocate(1);
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    lua_State *survivor = new_state();
    share(survivor, context, data);
    int64_t heap = 0;
    for (int round = 1; round <= 500; round++) {
        visit(context, round % 8);
        RUN(survivor, "local x = x ctx:parallel_for(1, function() x[0] = x[0] + 1 end)");
        if (round % 100 != 0)
            continue;
        CHECK(bytes_reserved(context) < 1 << 20);
        lua_gc(survivor, LUA_GCCOLLECT, 0);
        heap = round == 100 ? heap_bytes() : heap;
    }
    /* A state that leaked only its wrapped memory would have left over 6 MiB. */
    CHECK(heap_bytes() - heap < (on_gpu ? 4 << 20 : 512 << 10));
    RUN(survivor, "assert(x:get()[1] == 500 and #ctx:children(ctx:root()) == 0)");
    lua_close(survivor);
    mf_data_release(data);
    mf_context_release(context);
    own_fill(&stream, memory, 1, 9);
    EQUAL(own_read(&stream, memory), 9);
    own_free(memory);
    own_close(&stream);
}

static void use_state(void *L)
{
    RUN(L, "ctx = mf.context() x = ctx:scalar('i32', 41)\n"
           "graph = ctx:record(function() x:fill(42) end) graph:launch()\n"
           "assert(x:get() == 42)");
}

static void use_and_close(void *L)
{
    use_state(L);
    lua_close(L);
}

SCENARIO(fork_before_use, "", "works in the child and the parent of a fork that follows require")
{
    lua_State *L = new_state();
    RUN(L, "mf = require 'moonflow'");
    EQUAL(in_child(use_and_close, L), 0);
    use_and_close(L);
}

static void be_refused(void *L)
{
    RUN(L, "for _, call in ipairs {\n"
           "  mf.context, mf.devices, function() x:get() end, function() x:fill(1) end,\n"
           "  function() graph:launch() end, function() ctx:sync() end,\n"
           "  function() ctx:scope(print) end, function() ctx:finalize() end,\n"
           "  function() ctx:parallel_for(1, function() end) end,\n"
           "  function() mf.kernel '__global__ void k() {}' end,\n"
           "} do\n"
           "  local _, message = pcall(call)\n"
           "  assert(tostring(message):find 'invalid_state: .*forked', message)\n"
           "end");
    lua_getglobal(L, "ctx");
    mf_context *context = mf_lua_check_context(L, -1);
    REFUSED(mf_push(context), MF_INVALID_STATE, "forked");
    REFUSED(mf_flush(context), MF_INVALID_STATE, "forked");
    lua_close(L);
#ifdef __SANITIZE_ADDRESS__
    _exit(EXIT_SUCCESS); /* releases free nothing here, by design */
#endif
}

SCENARIO(fork_after_use, "",
         "gives a clear error in a child that is forked after use, and leaves the parent unharmed")
{
    lua_State *L = new_state();
    RUN(L, "mf = require 'moonflow'");
    use_state(L);
    RUN(L, "for i = 1, 300 do x:fill(i) end\n"
           "ctx:host_launch(function(p) p[0] = p[0] + 1 end, x)");
    EQUAL(in_child(be_refused, L), 0);
    RUN(L, "assert(x:get() == 301) graph:launch() assert(x:get() == 42)");
    lua_close(L);
}

static bool compiler_runs(void)
{
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Plays an exit handler of NVRTC, which must not run during a compile. It also keeps the leak
 * check from the state that is left open. */
static void expect_no_compiler(void)
{
    _exit(compiler_runs() ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Repeats kernels until their fusion has failed in the background, and then others until theirs is
 * in a compiler that takes a minute. */
static void leave_compiling(int index, void *exits)
{
    (void)index;
    lua_State *L = new_state();
    RUN(L, "local mf = require 'moonflow'\n"
           "ctx = mf.context() x = ctx:zeros('i32', 5000)\n"
           "function mf.on_warning() warned = true end\n"
           "function add(i) x[i] = x[i] + 1 end\n"
           "function double(i) x[i] = x[i] * 2 end\n"
           "function frame(f) for _ = 1, 3 do ctx:parallel_for(#x, f) end ctx:sync() end\n"
           "frame(add) frame(double)");
    setenv("CXX", "false", 1);
    RUN(L, "repeat frame(add) until warned");
    setenv("CXX", "sh -c sleep${IFS}60", 1);
    CHECK(atexit(expect_no_compiler) == 0);
    while (!compiler_runs())
        RUN(L, "frame(double)");
    nap(200000);
    if (exits)
        exit(EXIT_SUCCESS);
}

SCENARIO(main_thread_exits, "cpu", "stops another thread's compile before any exit handler runs")
{
    in_threads(1, leave_compiling, NULL);
    CHECK(atexit(expect_no_compiler) == 0);
}

SCENARIO(other_thread_exits, "cpu", "stops a compile before its exit handlers, whoever exits")
{
    in_threads(1, leave_compiling, &(bool){true});
}
