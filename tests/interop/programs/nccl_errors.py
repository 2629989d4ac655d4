"""As nccl_errors.c, through ctypes, which is how vLLM and SGLang load NCCL."""

import ctypes
import sys


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char * 128)]


def show(name, *arguments):
    print(name, getattr(nccl, "nccl" + name)(*arguments))


nccl = ctypes.CDLL(sys.argv[1])
version, unique_id, comm = ctypes.c_int(), UniqueId(), ctypes.c_void_p()
show("GetVersion", ctypes.byref(version))
show("GetUniqueId", ctypes.byref(unique_id))
show("CommInitRank", ctypes.byref(comm), 1, unique_id, 5)
show("AllReduce", None, None, ctypes.c_size_t(4096), 9, 0, None, None)
show("GroupStart")
show("Bcast", None, ctypes.c_size_t(7), 4, 1, None, None)
show("GroupEnd")
show("GroupEnd")
show("CommDestroy", None)
print("version", version.value, file=sys.stderr)
