"""What runs a launch: a GPU or the simulator. Its arrays decide."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tegula import _native
from tegula.runtime import _arrays, _compiler, _driver, _settings, compiled
from tegula.runtime._launch import hooks, simulation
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
    owner = _native.find_owner(next(filter(None, addresses), 0))
    return _native.get_device(_driver.current_ordinal(otherwise=owner))


# What a kernel's `launch_metadata` says of a launch.
_Describe = Callable[[], Any] | None


class Executor:
    """Completes a launch's values, and runs a kernel on them. This base only serves `warmup`."""

    ordinal = 0  # Of the GPU.
    own_multiprocessors = 0  # Of a GPU whose chip is the target.

    def __init__(
        self, values: _native.LaunchValues, goal: _compiler.Goal, multiprocessors: int
    ) -> None:
        self.values, self.goal = values, goal
        values.multiprocessors = multiprocessors

    def run(self, kernel: CompiledKernel, stream: int | None, describe: _Describe) -> None:
        raise NotImplementedError

    def read(self, begin: int, end: int) -> bytes:
        """The bytes between two addresses of one argument. Empty if it only stands for an array."""
        return b""


def _holds(storages: Iterable[tuple[int, int] | None], begin: int, end: int) -> bool:
    return any(storage and storage[0] <= begin and end <= storage[1] for storage in storages)


def _read_device(device: _native.Device, begin: int, end: int) -> bytes:
    import ctypes

    buffer = ctypes.create_string_buffer(end - begin)
    device.finish(_arrays.current_torch_stream() or 0)
    device.copy(ctypes.addressof(buffer), begin, end - begin)
    return buffer.raw


class Simulator(Executor):
    def __init__(
        self, values: _native.LaunchValues, pointers: Sequence[Pointer], goal: _compiler.Goal
    ) -> None:
        super().__init__(values, goal, _native.SIMULATED_MULTIPROCESSORS)
        self._arrays = {position: array for position, _, array in pointers}
        for position, array in self._arrays.items():
            values.set_pointer(position, array.address, *array.storage or (0, 0))

    def read(self, begin: int, end: int) -> bytes:
        import ctypes

        is_real = _holds((array.storage for array in self._arrays.values()), begin, end)
        return ctypes.string_at(begin, end - begin) if is_real else b""

    def run(self, kernel: CompiledKernel, stream: int | None, describe: _Describe) -> None:
        if compiled.recording and not compiled.recording.simulates:
            return

        def load() -> tuple[None, None]:
            kernel._simulation = _native.Simulation(kernel._build.read("llir"), kernel._variant)
            return None, None

        def simulate() -> None:
            assert kernel._simulation
            simulation.run(kernel._simulation, kernel._variant, self.values, self._arrays)

        if not kernel._simulation:
            hooks.load(kernel, load)
        hooks.launch(kernel, simulate, {"function": None, "stream": stream or 0}, describe)


class Gpu(Executor):
    def __init__(
        self, values: _native.LaunchValues, pointers: Sequence[Pointer], arch: str | None = None
    ) -> None:
        self.device = _choose_device(pointers)
        gpu = self.device.properties
        super().__init__(values, _driver.choose_goal(gpu, arch), gpu.multiprocessors)
        self.ordinal = gpu.ordinal
        self.own_multiprocessors = gpu.multiprocessors * (self.goal.chip == self.goal.target)
        self._storages: list[tuple[int, int]] = []
        self._streams = {p.array.stream for p in pointers if p.array.stream}
        self._must_finish = any(pointer.array.has_unknown_stream for pointer in pointers)
        for position, name, array in pointers:
            if array.place == "nowhere":
                continue
            if array.address and not self.device.can_access(array.address):
                raise _misplaced(name, array, self.device)
            storage = array.storage or self.device.find_storage(array.address)
            values.set_pointer(position, array.address, *storage)
            self._storages.append(storage)

    def read(self, begin: int, end: int) -> bytes:
        known = (storage for storage in self._storages if storage[0])
        return _read_device(self.device, begin, end) if _holds(known, begin, end) else b""

    def run(self, kernel: CompiledKernel, stream: int | None, describe: _Describe) -> None:
        variant = kernel._variant
        with self.ordered(stream) as chosen:
            if not variant.is_loaded(self.device):
                hooks.load(kernel, lambda: variant.load(self.device))
            facts = {"function": variant.load(self.device)[1], "stream": chosen}
            hooks.launch(
                kernel, lambda: variant.launch(self.device, self.values, chosen), facts, describe
            )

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
        if self._must_finish:
            self.device.finish(stream)


class SimulatedGpu(Simulator):
    """Runs in the simulator on copies of a GPU's arrays."""

    def __init__(
        self, values: _native.LaunchValues, pointers: Sequence[Pointer], arch: str | None
    ) -> None:
        import ctypes

        self._device = _choose_device(pointers)
        storages = {
            position: array.storage or self._device.find_storage(array.address)
            for position, _, array in pointers
            if array.place == "gpu" and array.address
        }
        # By the addresses on the GPU: the copy's address and its owner.
        self._copies: dict[tuple[int, int], tuple[int, object]] = {}
        for begin, end in _merge(storages.values()):
            buffer = ctypes.create_string_buffer(end - begin + _ALLOCATION_ALIGNMENT)
            start = ctypes.addressof(buffer)
            self._copies[begin, end] = start + (begin - start) % _ALLOCATION_ALIGNMENT, buffer

        def move(pointer: Pointer) -> Pointer:
            if pointer.position not in storages:
                return pointer
            begin, end = storages[pointer.position]
            span = max(span for span in self._copies if span[0] <= begin)
            shift = self._copies[span][0] - span[0]
            address, storage = pointer.array.address + shift, (begin + shift, end + shift)
            return pointer._replace(array=pointer.array._replace(address=address, storage=storage))

        goal = _driver.simulated_goal(self._device.properties.chip, arch)
        super().__init__(values, list(map(move, pointers)), goal)

    def read(self, begin: int, end: int) -> bytes:
        for (first, last), (copy, _) in self._copies.items():
            if copy <= begin and end <= copy + last - first:
                return _read_device(self._device, begin + first - copy, end + first - copy)
        return super().read(begin, end)

    def run(self, kernel: CompiledKernel, stream: int | None, describe: _Describe) -> None:
        for (begin, end), (copy, _) in self._copies.items():
            self._device.copy(copy, begin, end - begin)
        super().run(kernel, stream, describe)
        for (begin, end), (copy, _) in self._copies.items():
            self._device.copy(begin, copy, end - begin)


def _merge(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Arrays that overlap must share one copy."""
    merged: list[tuple[int, int]] = []
    for begin, end in sorted(spans):
        if merged and begin < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((begin, end))
    return merged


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


def _choose_for_types(values: _native.LaunchValues, arch: str | None) -> Executor:
    """A `warmup` with no real array is for a GPU, even if there is none here."""
    if gpu := _driver.find_gpu():
        return Executor(values, _driver.choose_goal(gpu, arch), gpu.multiprocessors)
    target = _driver.simulated_target(arch=arch)
    return Executor(values, _compiler.Goal(target, target), _compiler.TYPICAL_MULTIPROCESSORS)


def check_memory(pointers: Sequence[Pointer]) -> None:
    for _, name, array in pointers:
        if array.place == "nowhere":
            raise ValueError(
                f"argument `{name}` has no memory, as a meta, fake or traced tensor has none\n"
                "help: pass a real array, or call `warmup` to compile without running; "
                "to be traced, launch through torch.library.wrap_triton"
            )


def choose(
    values: _native.LaunchValues, pointers: Sequence[Pointer], is_warmup: bool, arch: str | None
) -> Executor:
    places = {pointer.array.place for pointer in pointers}
    placeholders = [pointer for pointer in pointers if pointer.array.place == "nowhere"]
    if not is_warmup:
        check_memory(pointers)

    executor: Executor
    simulates = _settings.flag("SIMULATE")
    if "gpu" in places:
        executor = (SimulatedGpu if simulates else Gpu)(values, pointers, arch)
    elif places == {"nowhere"} and not simulates:
        executor = _choose_for_types(values, arch)
    elif not places and not simulates and _arrays.current_torch_stream() is not None:
        executor = Gpu(values, pointers, arch)
    else:
        executor = Simulator(values, pointers, _driver.simulated_goal(arch=arch))
    _compiler.place_apart(values, [pointer.position for pointer in placeholders])
    return executor
