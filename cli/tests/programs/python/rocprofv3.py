#!/usr/bin/env python3
"""Stands in for rocprofv3 over the `amd` layer. A counter is the work-items times its name's length."""

import argparse
import csv
import os
import subprocess
from pathlib import Path

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--pmc", nargs="+", default=[])
lacks = os.environ.get("TEST_ROCM_LACKS")
parser.set_defaults(att=False)
if lacks != "att":
    parser.add_argument("--att", action="store_true")
parser.add_argument("--kernel-trace", action="store_true")
parser.add_argument("--kernel-iteration-range")
parser.add_argument("--att-simd-select")
parser.add_argument("--output-format", choices=["csv"], required=True)
parser.add_argument("-d", type=Path, required=True)
parser.add_argument("command", nargs="+")
options = parser.parse_args()
if options.att and lacks == "decoder":
    parser.exit(1, "[rocprofv3] Fatal error: rocprof-trace-decoder library path not found in ['/opt/rocm/lib']\n")
if sum(name.startswith("GRBM_") for name in options.pmc) > 2:
    parser.error("the counters do not fit in one pass")

folder = options.d / "host"
folder.mkdir(parents=True)
listed = folder / "dispatches"
listed.touch()
subprocess.run(options.command, env={**os.environ, "TEST_DISPATCHES": str(listed)}, check=True)
with (folder / ("7_kernel_trace.csv" if options.att else "7_counter_collection.csv")).open("w") as file:
    rows = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    rows.writerow(["Dispatch_Id", "Kernel_Name"] + ([] if options.att else ["Counter_Name", "Counter_Value"]))
    for number, line in enumerate(listed.read_text().splitlines(), 1):
        kernel, items = line.split()
        rows.writerows([number, kernel, name, float(int(items) * len(name))] for name in options.pmc)
        if options.att:
            rows.writerow([number, kernel])
            (folder / f"7_99_shader_engine_1_{number}.att").write_text(f"{kernel} {options.att_simd_select}")
