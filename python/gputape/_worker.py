"""The process in which a `Tape` runs. It is started as a script, so that it need not load NumPy."""

import importlib

if __name__ == "__main__":
    importlib.import_module("_native").serve()
