"""Reads the prototypes of a C header as ctypes would have to spell them."""

import ctypes
import re

SCALARS = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "unsigned long long": ctypes.c_ulonglong,
    "size_t": ctypes.c_size_t,
    "float": ctypes.c_float,
}


def signature(declarations, name, **structures):
    """`declarations` is the header as cpp gives it. `structures` has the classes that stand for its own."""
    prototypes = re.findall(rf"[\s*]{name}\s*\(([^)]*)\);", declarations)
    assert len(prototypes) == 1, f"the header does not declare {name}: has a macro renamed it?"
    parameters = [] if prototypes[0] in ("", "void") else prototypes[0].split(",")
    spellings = (re.sub(r"\w+$", "", parameter.strip()) for parameter in parameters)
    return [_as_ctypes(spelling, declarations, SCALARS | structures) for spelling in spellings]


def _as_ctypes(spelling, declarations, known):
    base, depth = spelling.replace("const ", "").replace("*", "").strip(), spelling.count("*")
    if base in known:
        kind = known[base]
    elif base == "char":
        kind, depth = ctypes.c_char_p, depth - 1
    elif base == "void" or base.startswith("struct "):
        kind, depth = ctypes.c_void_p, depth - 1
    elif re.search(rf"typedef enum\s*{{[^}}]*}}\s*{base};", declarations):
        kind = ctypes.c_int
    else:
        (meaning,) = set(re.findall(rf"typedef ([\w *]+?) ?\b{base};", declarations))
        kind = _as_ctypes(meaning, declarations, known)
    assert depth >= 0, f"{spelling} is passed by value"
    for _ in range(depth):
        kind = ctypes.POINTER(kind)
    return kind
