/* Objects that pass between the host and scripts, and states that the host restricts. */
#include <unistd.h>

#include "script.h"

SCENARIO(no_lua_file, "", "gives the whole module from the static library, with no file to load")
{
    CHECK(chdir("/") == 0);
    lua_State *L = new_state();
    RUN(L, "local ctx = require('moonflow').context()\n"
           "assert(require('moonflow.mtx').read and require('moonflow.npy').load)\n"
           "local total = ctx:scalar('f64')\n"
           "ctx:reduce(total, 'sum', 10, function(i) return i end)\n"
           "assert(total:get() == 45)");
    lua_close(L);
}

SCENARIO(objects_to_script, "", "lends a script a context, data and a graph, which outlive it")
{
    mf_context *context = new_context();
    mf_data *data = new_data(context, VECTOR(1), 0);
    mf_graph *graph = NULL;
    OK(mf_push(context));
    OK(add(mf_head(context), data, 2));
    OK(mf_pop_graph(context, &graph));
    lua_State *L = new_state();
    share(L, context, data);
    mf_lua_push_graph(L, graph);
    EQUAL(lua_gettop(L), 1);
    CHECK(mf_lua_check_graph(L, -1) == graph && mf_graph_use_count(graph) == 2);
    lua_setglobal(L, "graph");
    RUN(L, "graph:launch() assert(ctx:wait(x)[1] == 2) graph:launch() graph:reset()");
    lua_close(L);
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    EQUAL(value_of(data), 6);
    mf_graph_release(graph);
    mf_data_release(data);
    mf_context_release(context);
}

SCENARIO(objects_from_script, "", "lets the host keep a script's objects after its state is closed")
{
    lua_State *L = new_state();
    RUN(L, "local ctx = require('moonflow').context()\n"
           "local x = ctx:zeros('i32', 3)\n"
           "return ctx, x, ctx:record(function()\n"
           "  ctx:parallel_for(3, function(i) x[i] = x[i] + 7 end)\n"
           "end)");
    mf_context *context = mf_context_retain(mf_lua_check_context(L, 1));
    mf_data *data = mf_data_retain(mf_lua_check_data(L, -2));
    mf_graph *graph = mf_graph_retain(mf_lua_check_graph(L, 3));
    EQUAL(lua_gettop(L), 3);
    lua_close(L);
    OK(mf_graph_launch(mf_root(context), graph, NULL));
    EQUAL(value_of(data), 7);
    mf_graph_release(graph);
    mf_data_release(data);
    mf_context_release(context);
}

/* check(kind, value) and push_null(kind), where the kinds are 1 to 3. */
static int check(lua_State *L)
{
    lua_Integer kind = lua_tointeger(L, 1);
    CHECK(kind == 1   ? (void *)mf_lua_check_context(L, 2)
          : kind == 2 ? (void *)mf_lua_check_data(L, 2)
                      : (void *)mf_lua_check_graph(L, 2));
    return 0;
}

static int push_null(lua_State *L)
{
    lua_Integer kind = lua_tointeger(L, 1);
    if (kind == 1)
        mf_lua_push_context(L, NULL);
    else if (kind == 2)
        mf_lua_push_data(L, NULL);
    else
        mf_lua_push_graph(L, NULL);
    return 1;
}

SCENARIO(wrong_objects, "",
         "raises a named error for a value that is not the handle a host expects")
{
    lua_State *L = new_state();
    lua_register(L, "check", check);
    lua_register(L, "push_null", push_null);
    RUN(L, "local function raises(code, ...)\n"
           "  local _, message = pcall(...)\n"
           "  assert(tostring(message):find('moonflow: ' .. code), tostring(message))\n"
           "end\n"
           "for kind = 1, 3 do\n" /* the module is not open yet */
           "  raises('invalid_value', check, kind, newproxy(true))\n"
           "  raises('invalid_value', check, kind)\n"
           "end\n"
           "local ctx = require('moonflow').context()\n"
           "local handles = { ctx, ctx:token(), ctx:record(function() end) }\n"
           "for kind = 1, 3 do\n"
           "  check(kind, handles[kind])\n"
           "  raises('invalid_value', push_null, kind)\n"
           "  for _, wrong in ipairs { 1, 'x', {}, io.stdout, handles[kind % 3 + 1] } do\n"
           "    raises('invalid_value', check, kind, wrong)\n"
           "  end\n"
           "end\n"
           "handles[3]:reset()\n"
           "raises('invalid_state', check, 3, handles[3])");
    lua_close(L);
}

static int restrict_state(lua_State *L)
{
    mf_lua_restrict(L, &(mf_lua_limits){.memory_bytes = (uint64_t)luaL_checknumber(L, 1),
                                        .loop_passes = (uint64_t)luaL_checknumber(L, 2)});
    return 0;
}

/* Calls one of the functions in restricted.lua, with a folder that it may fill. */
static void attempt(const char *name)
{
    char folder[] = "/tmp/moonflow-restricted-XXXXXX";
    CHECK(mkdtemp(folder));
    lua_State *L = new_state();
    RUN_FILE(L, "spec/host/restricted.lua");
    lua_getfield(L, -1, name);
    lua_pushcfunction(L, restrict_state);
    lua_pushstring(L, folder);
    check_lua(__FILE__, __LINE__, L, lua_pcall(L, 2, 0, 0));
    lua_close(L);
    CHECK(rmdir(folder) == 0); /* so it is empty */
}

#define ATTEMPT(name, sentence)                                                                    \
    SCENARIO(restricted_##name, "", "keeps a restricted script from " sentence)                    \
    {                                                                                              \
        attempt(#name);                                                                            \
    }

ATTEMPT(awaits, "taking the host's descriptors or its scheduler")
ATTEMPT(leftovers, "using what was made before the restriction")
ATTEMPT(algorithms, "passing its caps through the algorithms, which it may use")
ATTEMPT(types, "using up the element types, or changing their layouts")
ATTEMPT(pointers, "reaching a pointer, or memory that is not its own")
ATTEMPT(stale_memory, "reading what earlier data has left in memory")
ATTEMPT(memory_cap, "holding more memory than its cap")
ATTEMPT(pass_cap, "making more passes than its cap")
ATTEMPT(aborting, "ending the process")
