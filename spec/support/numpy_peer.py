"""Checks results against NumPy. Each line of the file that is named has, between tabs: a formula in
a, b and c; a tolerance; and the result and the operands, each as "type shape path"."""
import sys

import numpy as np


def read(description):
    name, shape, path = description.split(" ", 2)
    if name[0] != "c":
        name = name[0] + str(int(name[1:]) // 8)
    return np.fromfile(path, name).reshape([int(size) for size in shape.split(",") if size])


def stable_order(keys, descending):
    ranks = np.unique(keys, return_inverse=True)[1]
    return np.argsort(-ranks if descending else ranks, kind="stable")


np.seterr(all="ignore")
for line in open(sys.argv[1]):
    formula, tolerance, result, *operands = line.rstrip("\n").split("\t")
    actual = read(result)
    expected = np.asarray(eval(formula, globals(), dict(zip("abc", map(read, operands)))))
    if float(tolerance) == 0:
        alike = expected.dtype == actual.dtype and np.array_equal(expected, actual, equal_nan=True)
    else:
        margin = float(tolerance) * np.abs(expected[np.isfinite(expected)]).max(initial=1)
        alike = expected.shape == actual.shape and np.allclose(actual, expected, 0, margin, True)
    if not alike:
        print(formula, [text.split(" ")[:2] for text in [result, *operands]], expected.dtype,
              expected.shape, expected.ravel()[:6], actual.ravel()[:6])
