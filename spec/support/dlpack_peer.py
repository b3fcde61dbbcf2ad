"""Exchanges DLPack tensors between Moonflow and `numpy` or `torch`, in one process.

Usage: dlpack_peer.py LIBRARY PATH-OF-LIBLUAJIT. It prints "ok" if every check holds.
"""
import ctypes
import gc
import importlib
import sys
import weakref

NAME, USED = b"dltensor_versioned", b"used_dltensor_versioned"
ADDRESS, TEXT = ctypes.c_void_p, ctypes.c_char_p
TYPES = {
    "i8": "int8", "u8": "uint8", "i16": "int16", "i32": "int32", "i64": "int64", "f16": "float16",
    "f32": "float32", "f64": "float64", "complex64": "complex64", "complex128": "complex128",
}

library = importlib.import_module(sys.argv[1])
on_gpu = library.__name__ == "torch"
options = {"device": "cuda"} if on_gpu else {}
TYPES.update({"bf16": "bfloat16"} if on_gpu else {"u16": "uint16", "u32": "uint32", "u64": "uint64"})


def declare(function, result, *parameters):
    function.restype, function.argtypes = result, parameters
    return function


python, luajit = ctypes.pythonapi, ctypes.CDLL(sys.argv[2], ctypes.RTLD_GLOBAL)
new_capsule = declare(python.PyCapsule_New, ctypes.py_object, ADDRESS, TEXT, ADDRESS)
open_capsule = declare(python.PyCapsule_GetPointer, ADDRESS, ctypes.py_object, TEXT)
rename_capsule = declare(python.PyCapsule_SetName, ctypes.c_int, ctypes.py_object, TEXT)
state = ADDRESS(declare(luajit.luaL_newstate, ADDRESS)())
luajit.luaL_openlibs(state)


def lua(source):
    """Runs a chunk, and returns its result as text."""
    failed = luajit.luaL_loadstring(state, source.encode()) or luajit.lua_pcall(state, 0, 1, 0)
    result = declare(luajit.lua_tolstring, TEXT, ADDRESS, ctypes.c_int, ADDRESS)(state, -1, None)
    luajit.lua_settop(state, 0)
    if failed:
        raise RuntimeError(result.decode())
    return result and result.decode()


class Exported:
    """Moonflow's data, as Python's protocol wants it."""

    def __init__(self, expression):
        self.expression = expression

    def __dlpack_device__(self):
        return (2 if on_gpu else 1, 0)

    def __dlpack__(self, stream=None, **_):
        argument = f"ffi.cast('void *', {stream}ULL)" if stream else ""
        pointer = f"({self.expression}):to_dlpack({argument})"
        return new_capsule(int(lua(f"return ('%d'):format(ffi.cast('intptr_t', {pointer}))")),
                           NAME, None)


def take(expression):
    return library.from_dlpack(Exported(expression))


def give(name, array):
    capsule = array.__dlpack__(max_version=(1, 0), **({"stream": 1} if on_gpu else {}))
    lua(f"{name} = ctx:from_dlpack(ffi.cast('void *', {open_capsule(capsule, NAME)}ULL))")
    rename_capsule(capsule, USED)


def address(array):
    return array.data_ptr() if on_gpu else array.ctypes.data


def every_type_and_shape_comes_back_at_the_same_address():
    for name, dtype in TYPES.items():
        for shape in [(), (0,), (5,), (2, 0, 3), (2, 3, 1, 4)]:
            array = library.ones(shape, dtype=getattr(library, dtype), **options)
            give("x", array)
            seen = lua("return tostring(x.type) .. ' ' .. table.concat(x.shape, ',')")
            assert seen == f"{name} {','.join(map(str, shape))}", seen
            back = take("x")
            assert (back.dtype, back.shape) == (array.dtype, array.shape), (name, shape)
            assert 0 in shape or address(back) == address(array), (name, shape)


def each_side_sees_what_the_other_has_written():
    count = 1 << 22
    array = library.arange(count, dtype=library.float64, **options)
    array *= 2
    give("x", array)
    lua("""local x = x
           y = ctx:data('f64', #x)
           local y = y
           ctx:parallel_for(#x, function(i) y[i], x[i] = x[i] + 1, -1 end)""")
    result = take("y")
    assert float(result.sum()) == count**2
    lua("ctx:sync()")
    assert float(array.sum()) == -count
    result += 1
    if on_gpu:
        lua("y:acquire(ffi.cast('void *', 1))")
    assert lua(f"return y:slice({count - 1}, 1):get()[1]") == str(2 * count)


def a_tile_has_strides_and_outlives_its_context():
    lua("other = mf.context(); z = other:from('i32', { { 1, 2, 3 }, { 4, 5, 6 } })")
    tile = take("z:view({ 0, 2 }, { 1, 2 })")
    lua("z:free(); other:zeros('i32', 2, 3):get(); other:finalize()")
    assert tile.tolist() == [[2, 3], [5, 6]]


def an_array_lives_as_long_as_its_data():
    array = library.ones(3, **options)
    watch = weakref.ref(array)
    give("x", array)
    del array
    gc.collect()
    assert on_gpu or watch() is not None  # PyTorch keeps the storage, not always the object
    assert lua("return x:get()[3]") == "1"
    lua("x:free(); ctx:sync()")
    gc.collect()
    assert watch() is None


def a_transpose_is_refused():
    try:
        give("x", library.ones((2, 3), **options).T)
    except RuntimeError as error:
        assert "not contiguous" in str(error), error
    else:
        raise AssertionError("a transpose was accepted")


lua("ffi, mf = require 'ffi', require 'moonflow'; ctx = mf.context()")
every_type_and_shape_comes_back_at_the_same_address()
each_side_sees_what_the_other_has_written()
a_tile_has_strides_and_outlives_its_context()
an_array_lives_as_long_as_its_data()
a_transpose_is_refused()
lua("ctx:finalize()")
luajit.lua_close(state)
print("ok")
