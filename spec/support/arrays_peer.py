"""The side of NumPy and of the safetensors package in arrays_spec.lua.

`write KIND FOLDER` writes files of the kind `npz` or `safetensors`.
`compare KIND FOLDER` checks each saved-NAME against NAME, and prints how many arrays there were.
"""
import pathlib
import sys

import numpy

SHAPES = [(), (0,), (7,), (3, 5), (2, 0, 3), (2, 3, 4), (2, 3, 4, 5)]
TYPES = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool float16 float32 float64 complex64"
NAMES = ["", "a b", "../up", "/root", "x.npy", 'say "%s"\n', "größe", "重み", "🌙"]


def arrays(types):
    random = numpy.random.default_rng(1)
    result = {name: numpy.arange(number) for number, name in enumerate(NAMES)}
    result["long"] = random.random(300001)
    for dtype in map(numpy.dtype, types):
        for shape in SHAPES:
            size = int(numpy.prod(shape)) * dtype.itemsize
            noise = random.integers(0, 2 if dtype == bool else 256, size, dtype="u1")
            result[f"{dtype.name}{shape}"] = noise.view(dtype).reshape(shape)
    return result


def write_npz(folder):
    plain = arrays(TYPES.split() + ["complex128"])
    turned = {name: array.byteswap().view(array.dtype.newbyteorder()).T
              for name, array in plain.items()}
    numpy.savez(folder / "stored.npz", **plain)
    numpy.savez_compressed(folder / "deflated.npz", **turned)
    numpy.savez(folder / "empty.npz")


def read_npz(path):
    with numpy.load(path) as archive:
        return dict(archive)


def write_safetensors(folder):
    import ml_dtypes
    from safetensors.numpy import save_file

    tensors = arrays(TYPES.split() + [ml_dtypes.bfloat16])
    save_file(tensors, folder / "all.safetensors", metadata={"format": "np"})
    save_file({}, folder / "empty.safetensors")


def read_safetensors(path):
    import ml_dtypes  # noqa: F401, it teaches NumPy bfloat16
    from safetensors.numpy import load_file

    return load_file(path)


def compare(folder, read):
    count = 0
    for path in folder.glob("saved-*"):
        saved, originals = read(path), read(folder / path.name[len("saved-"):])
        assert saved.keys() == originals.keys(), saved.keys() ^ originals.keys()
        for name, original in originals.items():
            if original.dtype == bool:
                original = original.view("u1")
            if not original.dtype.isnative:
                original = original.byteswap().view(original.dtype.newbyteorder())
            assert (saved[name].dtype, saved[name].shape) == (original.dtype, original.shape), name
            assert saved[name].tobytes() == original.tobytes(), name
            count += 1
    print(count)


action, kind, where = sys.argv[1:]
if action == "write":
    {"npz": write_npz, "safetensors": write_safetensors}[kind](pathlib.Path(where))
else:
    compare(pathlib.Path(where), {"npz": read_npz, "safetensors": read_safetensors}[kind])
