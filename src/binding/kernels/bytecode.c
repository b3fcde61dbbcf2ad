/* Tells Lua functions apart by their bytecode, so that a closure made afresh on each call is known.
 * The address of a prototype would not do: it is reused after a collection. */
#include "binding/kernels/body.h"
#include "binding/support/error.h"

/* The cache is a table with weak values: a function, then its code, in each pair of entries. */
enum {
    RECENT_FUNCTIONS = 64,
    USUAL_CODE_SIZE = 4096
};

/* A dump is a header and a name, then each prototype's length and bytes, which begin with flags. */
enum {
    DUMP_FLAGS_OFFSET = 4,
    DUMP_STRIPPED = 0x02,
    DUMP_BIT_OPERATORS = 0x10,
    PROTOTYPE_BIT_OPERATORS = 0x80
};

typedef struct sink {
    char *bytes; /* borrowed */
    size_t capacity;
    size_t size; /* may pass the capacity, and then `bytes` is incomplete */
} sink;

static int append(lua_State *L, const void *bytes, size_t size, void *argument)
{
    (void)L;
    sink *out = argument;
    if (out->size + size <= out->capacity)
        memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
    return 0;
}

static size_t read_length(unsigned char **at)
{
    size_t length = 0;
    for (unsigned shift = 0;; shift += 7) {
        unsigned char part = *(*at)++;
        length |= (size_t)(part & 0x7f) << shift;
        if (part < 0x80)
            return length;
    }
}

/* The flag for bit operators shares its bit with a prototype's count of closures, so it appears
 * once a function has been made a few times. It says nothing that the instructions do not. */
static void clear_changing_flags(unsigned char *at)
{
    at += DUMP_FLAGS_OFFSET;
    *at &= ~DUMP_BIT_OPERATORS;
    if (!(read_length(&at) & DUMP_STRIPPED)) {
        size_t name_length = read_length(&at);
        at += name_length;
    }
    for (size_t length; (length = read_length(&at)) != 0; at += length)
        *at &= ~PROTOTYPE_BIT_OPERATORS;
}

static void dump(lua_State *L, int index, sink *out)
{
    lua_pushvalue(L, index);
    if (lua_dump(L, append, out) != 0)
        mf_lua_fail(L, MF_OUT_OF_MEMORY, "Lua has no memory to read a kernel's bytecode");
    lua_pop(L, 1);
    if (out->size <= out->capacity)
        clear_changing_flags((unsigned char *)out->bytes);
}

static void push_dump(lua_State *L, int index)
{
    char usual[USUAL_CODE_SIZE];
    sink out = {.bytes = usual, .capacity = sizeof usual};
    dump(L, index, &out);
    if (out.size <= out.capacity) {
        lua_pushlstring(L, out.bytes, out.size);
        return;
    }
    out = (sink){.bytes = lua_newuserdata(L, out.size), .capacity = out.size};
    dump(L, index, &out);
    lua_pushlstring(L, out.bytes, out.capacity);
    lua_remove(L, -2);
}

void mf_lua_new_code_cache(lua_State *L)
{
    lua_createtable(L, 2 * RECENT_FUNCTIONS, 0);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

bool mf_lua_push_code(lua_State *L, int index, int cache)
{
    if (!lua_isfunction(L, index) || lua_iscfunction(L, index))
        return false;
    int entry = 1 + 2 * (int)((uintptr_t)lua_topointer(L, index) / 16 % RECENT_FUNCTIONS);
    lua_rawgeti(L, cache, entry);
    bool known = lua_rawequal(L, -1, index);
    lua_pop(L, 1);
    if (known) {
        lua_rawgeti(L, cache, entry + 1);
        return true;
    }
    push_dump(L, index);
    lua_pushvalue(L, -1);
    lua_rawseti(L, cache, entry + 1);
    lua_pushvalue(L, index);
    lua_rawseti(L, cache, entry);
    return true;
}
