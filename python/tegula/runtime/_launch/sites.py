"""Where a launch runs. Its arrays decide."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula.runtime import _arrays, _compiler, _driver, _settings, compiled
from tegula.runtime._launch import printing
from tegula.runtime._launch.arguments import describe_array
from tegula.runtime.compiled import CompiledKernel

_ALLOCATION_ALIGNMENT = 256


class Pointer(NamedTuple):
    position: int  # Among the launch's values.
    name: str
    array: _arrays.Array


def describe(arrays: Sequence[tuple[int, str, Any]]) -> list[Pointer]:
    """The arrays of a launch, as the native code lists them."""
    return [Pointer(at, name, describe_array(array, name)) for at, name, array in arrays]


def _choose_device(pointers: Sequence[Pointer]) -> _native.Device:
    addresses = (pointer.array.address for pointer in pointers if pointer.array.place == "gpu")
    return _driver.current_device(_native.find_owner(next(filter(None, addresses), 0)))


class Site(abc.ABC):
    """Completes a launch's values, and runs a kernel on them."""

    target: str
    chip: str | None = None  # To assemble for.

    def __init__(self, values: _native.LaunchValues) -> None:
        self.values = values

    @abc.abstractmethod
    def run(self, kernel: CompiledKernel, stream: int | None) -> None: ...


class Simulator(Site):
    def __init__(self, values: _native.LaunchValues, pointers: Sequence[Pointer]) -> None:
        super().__init__(values)
        self.target = _driver.simulated_target()
        values.multiprocessors = _native.SIMULATED_MULTIPROCESSORS
        self._element_bytes = [0] * (pointers[-1].position + 1 if pointers else 0)
        self._read_only = [position for position, _, array in pointers if array.is_read_only]
        for position, _, array in pointers:
            self._element_bytes[position] = max(array.dtype.itemsize, 1)
            values.set_pointer(position, array.address, *array.storage or (0, 0))

    def run(self, kernel: CompiledKernel, stream: int | None) -> None:
        if compiled.recording and not compiled.recording.simulates:
            return
        kernel._simulation.run(
            kernel._variant,
            self.values,
            element_bytes=self._element_bytes,
            read_only=self._read_only,
            seed=_settings.count("SEED", 0),
            check_races=_settings.flag("CHECK_RACES", default=True),
            show=printing.show,
        )


class Gpu(Site):
    def __init__(self, values: _native.LaunchValues, pointers: Sequence[Pointer]) -> None:
        super().__init__(values)
        self.device = _choose_device(pointers)
        self.target, self.chip = _driver.choose_target(self.device.properties.chip)
        self._streams = {p.array.stream for p in pointers if p.array.stream}
        values.multiprocessors = self.device.properties.multiprocessors
        for position, name, array in pointers:
            if array.place == "nowhere":
                continue
            if array.address and not self.device.can_access(array.address):
                raise _misplaced(name, array, self.device)
            storage = array.storage or self.device.find_storage(array.address)
            values.set_pointer(position, array.address, *storage)

    def run(self, kernel: CompiledKernel, stream: int | None) -> None:
        with self.ordered(stream) as chosen:
            kernel._variant.launch(self.device, self.values, chosen)

    @contextlib.contextmanager
    def ordered(self, stream: int | None) -> Iterator[int]:
        """Give the stream to launch on, in order with the work of each array's own library."""
        if stream is None:
            stream = _arrays.current_torch_stream()
        if stream is None:
            stream = min(self._streams, default=0)
        others = self._streams - {stream or _arrays.LEGACY_STREAM}
        for other in others:
            self.device.order_streams(stream, other)
        yield stream
        for other in others:
            self.device.order_streams(other, stream)


class SimulatedGpu(Simulator):
    """Runs in the simulator on copies of a GPU's arrays."""

    def __init__(self, values: _native.LaunchValues, pointers: Sequence[Pointer]) -> None:
        import ctypes

        self._device = _choose_device(pointers)
        # By the addresses on the GPU: the copy's address and its owner.
        self._copies: dict[tuple[int, int], tuple[int, object]] = {}
        moved = []
        for pointer in pointers:
            array = pointer.array
            if array.place == "gpu" and array.address:
                begin, end = storage = array.storage or self._device.find_storage(array.address)
                if storage not in self._copies:
                    buffer = ctypes.create_string_buffer(end - begin + _ALLOCATION_ALIGNMENT)
                    start = ctypes.addressof(buffer)
                    self._copies[storage] = start + (begin - start) % _ALLOCATION_ALIGNMENT, buffer
                shift = self._copies[storage][0] - begin
                array = array._replace(
                    address=array.address + shift, storage=(begin + shift, end + shift)
                )
            moved.append(pointer._replace(array=array))
        super().__init__(values, moved)
        self.target = _driver.simulated_target(self._device.properties.chip)

    def run(self, kernel: CompiledKernel, stream: int | None) -> None:
        for (begin, end), (copy, _) in self._copies.items():
            self._device.copy(copy, begin, end - begin)
        super().run(kernel, stream)
        for (begin, end), (copy, _) in self._copies.items():
            self._device.copy(begin, copy, end - begin)


def _misplaced(name: str, array: _arrays.Array, device: _native.Device) -> ValueError:
    ordinal = device.properties.ordinal
    if array.place == "host":
        place, remedy = "the host", "move it to the GPU, or move all arrays to the host to simulate"
    else:
        owner = _native.find_owner(array.address)
        place = "no GPU" if owner is None else f"GPU {owner}"
        remedy = "move it, or make its GPU the current one, as with torch.cuda.device"
    return ValueError(
        f"argument `{name}` is on {place}, but the kernel runs on GPU {ordinal}\nhelp: {remedy}"
    )


def choose(values: _native.LaunchValues, pointers: Sequence[Pointer], is_warmup: bool) -> Site:
    places = {pointer.array.place for pointer in pointers}
    placeholders = [pointer for pointer in pointers if pointer.array.place == "nowhere"]
    if placeholders and not is_warmup:
        raise ValueError(
            f"argument `{placeholders[0].name}` has no memory\n"
            "help: pass a real array, or call `warmup` to compile without running"
        )

    if places & {"host", "gpu"}:
        on_gpu = "gpu" in places
    elif placeholders:
        on_gpu = _driver.find_device() is not None
    else:
        on_gpu = _arrays.current_torch_stream() is not None
    site: Site
    if not on_gpu:
        site = Simulator(values, pointers)
    elif _settings.flag("SIMULATE"):
        site = SimulatedGpu(values, pointers) if "gpu" in places else Simulator(values, pointers)
    else:
        site = Gpu(values, pointers)

    _compiler.place_apart(values, [pointer.position for pointer in placeholders])
    if places == {"nowhere"} and not on_gpu:
        values.multiprocessors = _compiler.TYPICAL_MULTIPROCESSORS
    return site
