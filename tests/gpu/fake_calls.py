"""Records operators and NCCL's calls through the recorder's C API, as torch's adapters do."""

import contextlib
import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

from tracewick import _recorder

OPERATOR, ALL_REDUCE, RETURNED = 2, 1, 0
api = ctypes.PyDLL(_recorder.__file__)
api.tw_intern.restype = c_void_p
api.tw_issue_collective.restype = c_uint64


def structure(*types):
    fields = [(f"field{at}", kind) for at, kind in enumerate(types)]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


Text = structure(c_char_p, c_size_t)
Group = structure(c_void_p, Text, Text, c_uint32, c_void_p, c_size_t, c_int64)
Collective = structure(c_void_p, c_int64, c_int64, c_int, c_int, c_int, c_bool, c_bool)


def text(value):
    return Text(value.encode(), len(value))


def in_operator(name, function, *arguments, **options):
    api.tw_enter(c_void_p(api.tw_intern(OPERATOR, text(name), text(""), 0)), c_void_p(8))
    function(*arguments, **options)
    api.tw_leave(c_void_p(8))


def join_group(size):
    ranks = (c_int * size)(*range(size))
    group = Group(1, text("0"), text("cuda:nccl"), 0, ctypes.addressof(ranks), size, 0)
    api.tw_define_group(ctypes.byref(group))


@contextlib.contextmanager
def all_reduce():
    """A synchronous one, which has no work to tell of its completion."""
    number = api.tw_issue_collective(ctypes.byref(Collective(1, 16, 16, -1, 0, ALL_REDUCE, True)))
    yield
    api.tw_note_collective(c_uint64(number), RETURNED)
