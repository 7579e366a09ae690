"""Compares each shader in the output of `gputape dump --disasm` with Mesa's disassembly of it.

    against_mesa.py GPU FILE

It prints how many instructions agree, how many only Mesa can name, and each that differs.
"""

import ctypes
import re
import struct
import sys
import tempfile

from tinygrad.runtime.autogen import libc, mesa


def by_mesa(words):
    code = struct.pack(f"<{len(words)}Q", *words)
    with tempfile.TemporaryFile("w+") as file:
        stream = libc.fdopen(file.fileno(), b"w")
        options = mesa.struct_isa_decode_options(int(sys.argv[1]), False, 0, True)
        mesa.ir3_isa_disasm(code, len(code), ctypes.cast(stream, ctypes.POINTER(mesa.struct__IO_FILE)), options)
        libc.fflush(stream)
        file.seek(0)
        lines = [line.strip() for line in file.read().split("\n") if not re.fullmatch(r"l\d+:", line)]
    return ["unknown" if line.startswith("no match") else line for line in lines]


agreed, unknown, differing = 0, 0, []
with open(sys.argv[2]) as dump:
    shaders = re.split(r"shader at 0x\w+, (\d+) instructions\n", dump.read())
for count, text in set(zip(shaders[1::2], shaders[2::2], strict=True)):
    ours = re.findall(r" \d{4,} \[(\w{8})_(\w{8})\] (.*)", text)
    words = [int(high + low, 16) for high, low, _ in ours]
    for (*word, line), theirs in zip(ours, by_mesa(words + [0] * (int(count) - len(words))), strict=False):
        if line == theirs:
            agreed += line != "unknown"
        elif line == "unknown":
            unknown += 1
        else:
            differing.append((word, line, theirs))
print(agreed, unknown, *differing, sep="\n")
