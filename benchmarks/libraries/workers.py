"""Runs programs written for Triton in processes that get ready together, and are timed in turn."""

import contextlib
import fcntl
import multiprocessing
import time

import torch


class Turns:
    """A lock that workers share while they get ready, and then take one at a time."""

    def __init__(self, folder):
        self._file = open(folder / "turns", "a")
        fcntl.flock(self._file, fcntl.LOCK_SH)

    @contextlib.contextmanager
    def alone(self):
        fcntl.flock(self._file, fcntl.LOCK_UN)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)


def _run(folder, compiler, work, *arguments):
    turns = Turns(folder)
    if compiler == "tegula":
        import tegula

        tegula.install_as_triton()
    torch.set_num_threads(1)
    work(turns, folder, compiler, *arguments)


def run_all(folder, jobs, seconds=None):
    """Each job is a compiler, a function and its last arguments. None outlasts `seconds`.

    They are forked to spare each the import of torch, so the caller must not have used the GPU.
    """
    forks = multiprocessing.get_context("fork")
    workers = [forks.Process(target=_run, args=(folder, *job)) for job in jobs]
    end = seconds and time.monotonic() + seconds
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(end and max(end - time.monotonic(), 0))
        worker.kill()
