"""Has a node's Python keep what it compiles from a zip file. A .pth file imports this at each start.

Ansible sends a module as a zip file of sources, and Python compiles each of those twice in every call.
"""

import _imp
import contextlib
import marshal
import os
import zipimport

DIRECTORY = "/opt/zip-bytecode"
compile_source = zipimport._compile_source


def compile_once(name, source):
    path = f"{DIRECTORY}/{_imp.source_hash(0, source).hex()}"
    try:
        with open(path, "rb") as kept:
            code = marshal.loads(kept.read())
    except FileNotFoundError:
        code = compile_source(name, source)
        keep(path, code)
    _imp._fix_co_filename(code, name)  # the zip file has another name in each call
    return code


def keep(path, code):
    draft = f"{path}.{os.getpid()}"
    with contextlib.suppress(OSError):  # a test may have filled the disk
        with open(draft, "wb") as file:
            marshal.dump(code, file)
        os.replace(draft, path)


zipimport._compile_source = compile_once
