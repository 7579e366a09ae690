"""What the package raises."""


class Error(Exception):
    """A file cannot be used, or the device cannot do the work. The message says why."""


class InputError(Error, ValueError):
    """An array, a name or a number is not one that the model or the tape takes."""
