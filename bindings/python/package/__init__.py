"""A tensor runtime that records, fuses and JIT-compiles. It is a Python array API namespace."""

# These are the extension's own objects, so a call runs no Python.
from tarry._core import *  # noqa: F403

# What `*` leaves out. Stored pickles look for the private functions here.
from tarry._core import (  # noqa: F401
    __array_api_version__,
    __array_namespace_info__,
    __version__,
    _CallMode,
    _grad,
    _unpickle,
    _value_and_grad,
)
