"""As much of torch as Tegula's launcher touches, on the mock driver's GPUs."""

import contextlib
import ctypes
import threading
from types import SimpleNamespace

library = None  # The mock driver.


class _State(threading.local):
    device = 0
    stream = 0


state = _State()


class dtype:
    def __init__(self, name, itemsize):
        self.name, self.itemsize = name, itemsize

    def __str__(self):
        return f"torch.{self.name}"


float16, float32, int32 = dtype("float16", 2), dtype("float32", 4), dtype("int32", 4)


class Tensor:
    is_cuda, is_cpu, is_meta = True, False, False

    def __init__(self, count, dtype=float32, device=0):
        self.dtype, self._device, self._bytes = dtype, device, count * dtype.itemsize
        self._begin = self._address = library.mock_allocate(device, self._bytes)

    def __getitem__(self, range):
        view = object.__new__(Tensor)
        vars(view).update(vars(self), _address=self._address + range.start * self.dtype.itemsize)
        return view

    def data_ptr(self):
        return self._address

    def get_device(self):
        return self._device

    def untyped_storage(self):
        place = SimpleNamespace(type="cuda")
        return SimpleNamespace(
            data_ptr=lambda: self._begin, nbytes=lambda: self._bytes, device=place
        )

    def numel(self):
        return self._bytes // self.dtype.itemsize

    def floats(self):
        return (ctypes.c_float * (self._bytes // 4)).from_address(self._begin)


def _set_device(ordinal):
    """As CUDA's runtime does, this makes the device's primary context current."""
    state.device, context = ordinal, ctypes.c_void_p()
    library.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal)
    library.cuCtxSetCurrent(context)


@contextlib.contextmanager
def _use_device(ordinal):
    before = state.device
    _set_device(ordinal)
    try:
        yield
    finally:
        _set_device(before)


cuda = SimpleNamespace(
    is_initialized=lambda: True, current_device=lambda: state.device, device=_use_device
)
_C = SimpleNamespace(
    _cuda_getDevice=lambda: state.device, _cuda_getCurrentRawStream=lambda device: state.stream
)
