"""NumPy's side of npy_spec.lua.

`write FOLDER` writes every type in every version, byte order and layout.
`compare FOLDER` checks each NAME.saved against NAME, and prints how many there were.
"""
import itertools
import pathlib
import sys

import numpy

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", "b1"]
SHAPES = [(), (0,), (7,), (3, 5), (2, 0, 3), (2, 3, 4), (2, 3, 4, 5)]


def cases():
    for number, case in enumerate(itertools.product(TYPES, SHAPES, "<>", "CF")):
        yield (*case, number % 3 + 1)
    yield "f8", (7, 11, 13, 157), ">", "F", 1  # longer than one of the reader's blocks


def write(folder):
    random = numpy.random.default_rng(1)
    for number, (code, shape, byte_order, layout, version) in enumerate(cases()):
        size = int(numpy.prod(shape)) * int(code[1:])
        noise = random.integers(0, 2 if code == "b1" else 256, size, dtype="u1")
        array = noise.view(byte_order + code).reshape(shape).copy(order=layout)
        with open(folder / f"{number}.npy", "wb") as file:
            numpy.lib.format.write_array(file, array, (version, 0))


def compare(folder):
    paths = list(folder.glob("*.saved"))
    for path in paths:
        saved, original = numpy.load(path), numpy.load(path.with_suffix(""))
        if original.dtype == bool:
            original = original.view("u1")
        if not original.dtype.isnative:
            original = original.byteswap().view(original.dtype.newbyteorder())
        assert (saved.dtype, saved.shape) == (original.dtype, original.shape), path
        assert saved.tobytes() == original.tobytes(), path
    print(len(paths))


{"write": write, "compare": compare}[sys.argv[1]](pathlib.Path(sys.argv[2]))
