"""Threads, forks and Ctrl-C."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tegula
import tegula.language as tl


@tegula.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out + tl.arange(0, 64), VALUE)


def test_threads_compile_and_simulate_at_once():
    def work(number):
        out = np.empty(64, np.int32)
        fill[(1,)](out, number % 4)
        return set(out)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(32))) == [{number % 4} for number in range(32)]


PRELUDE = """
import os, threading, numpy as np, tegula, tegula.language as tl

@tegula.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out + tl.arange(0, 64), VALUE)

def check(value):
    out = np.empty(64, np.int32)
    fill[(1,)](out, value)
    assert (out == value).all()
"""


def start(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + text)
    return subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True)


def test_a_child_compiles_after_a_fork_in_the_middle_of_a_compile(tmp_path):
    text = """
import signal
check(0)
threading.Thread(target=lambda: [check(100 + i) for i in range(8)]).start()
for i in range(1, 5):
    if os.fork() == 0:
        signal.alarm(120)
        check(0)
        check(i)
        os._exit(0)
    print(os.wait()[1])
"""
    assert start(tmp_path, text).communicate()[0].split() == ["0"] * 4


def test_python_ends_cleanly_while_a_daemon_thread_simulates(tmp_path):
    text = """
def work():
    while True:
        check(0)
        started.set()

started = threading.Event()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    process = start(tmp_path, text)
    process.communicate()
    assert process.returncode == 0


def test_ctrl_c_stops_a_simulation_and_the_next_one_works(tmp_path):
    text = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.

@tegula.jit
def count(out, n):
    total = 1
    for i in range(n):
        total = total * 3 + tl.load(out + 1)
    tl.store(out, total)

out = np.zeros(2, np.int32)
count[(1,)](out, 2**32 - 2**33)
try:
    print("running", flush=True)
    count[(1,)](out, 2**60)
except KeyboardInterrupt:
    check(7)
    print("interrupted")
"""
    process = start(tmp_path, text)
    try:
        assert process.stdout.readline() == "running\n"
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[0] == "interrupted\n"
    finally:
        process.kill()


def test_ctrl_c_stops_a_compile_and_leaves_the_kernel_usable(tmp_path):
    text = """
import signal
os.environ["TEGULA_VERIFY"] = "0"

@tegula.jit
def chain(out):
    x = tl.load(out + tl.arange(0, 256))
    for _ in tl.static_range(30):
        x = tl.flip(x, 0) + 1
    tl.store(out + tl.arange(0, 256), x)

# Ever later, so that the signal meets each stage, until a launch gets through.
signal.signal(signal.SIGALRM, signal.default_int_handler)
interrupts, out = 0, None
while out is None:
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002 * 1.5**interrupts)
        chain[(1,)](attempt := np.zeros(256, np.int32))
        signal.setitimer(signal.ITIMER_REAL, 0)
        out = attempt
    except KeyboardInterrupt:
        interrupts += 1
print(interrupts > 0, set(out.tolist()))
"""
    assert start(tmp_path, text).communicate()[0] == "True {30}\n"


def test_the_ranks_of_torchrun_share_a_cache(tmp_path):
    script, cache = tmp_path / "script.py", tmp_path / "cache"
    script.write_text(PRELUDE + "for value in range(5): check(value)")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=8", "--standalone"]
    environment = os.environ | {"TEGULA_CACHE_DIR": str(cache), "TEGULA_VERIFY": "0"}
    subprocess.run([*command, "--local-addr=127.0.0.1", script], env=environment, check=True)
    assert sum(path.is_file() for path in cache.rglob("*")) == 5


def test_aot_needs_no_import_of_its_own():
    subprocess.run([sys.executable, "-c", "import tegula; tegula.aot.compile"], check=True)


def test_importing_loads_nothing_heavy():
    code = "import sys, tegula; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "torch", "subprocess", "argparse"} & set(loaded)


@tegula.jit
def reuses_names(out, n):
    for i in range(n):
        first, second, third, fourth = i, i, i, i
    first, second, third, fourth = 1, 2, 3, 4
    for _ in range(n):
        first, second, third, fourth = second, third, fourth, first
    tl.store(out, first)


def test_every_process_writes_the_same_tile_ir():
    code = (
        "import test_processes as x;"
        "print(x.reuses_names.warmup(x.np.zeros(1, 'i4'), 5, grid=(1,)).asm['tile'])"
    )
    folder = os.path.dirname(__file__)
    texts = {
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=folder, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(texts) == 1
