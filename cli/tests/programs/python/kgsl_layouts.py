"""Prints the requests and structs of KGSL's header as JSON, from the bindings that tinygrad generates."""

import ctypes
import json

from tinygrad.runtime.autogen import kgsl

found = {}
for name, it in vars(kgsl).items():
    if name.startswith("struct_kgsl_") and hasattr(it, "_real_fields_"):
        members = {member: [offset, ctypes.sizeof(kind)] for member, kind, offset, *_ in it._real_fields_}
        found[name.removeprefix("struct_")] = {"size": ctypes.sizeof(it), "members": members}
    elif name.startswith("IOCTL_KGSL_") and hasattr(it, "args") and it.args[3] is not None:
        direction, family, number, argument = it.args
        found[name] = direction << 30 | ctypes.sizeof(argument) << 16 | family << 8 | number
print(json.dumps(found))
