"""An H100's times for the corpus, from `python -m benchmarks.compare replay`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FILE = Path(__file__).with_name("h100.json")
# The settings that are kept: the launch as it was recorded, and with other warps or stages.
_OPTIONS = {"w": "num_warps", "s": "num_stages"}
_SETTING = re.compile(r"new/(?:plain|([ws])(\d+))")


class Timing(NamedTuple):
    microseconds: float
    # These tell whether the code is still what was timed.
    threads: int
    registers: int
    shared: int


def split_name(name: str) -> tuple[str, dict[str, int]]:
    """`LAUNCH[,OPTION=VALUE]` as the launch and its options."""
    launch, _, option = name.partition(",")
    key, _, value = option.partition("=")
    return launch, {key: int(value)} if option else {}


def read() -> dict[str, Timing]:
    return {name: Timing(*fields) for name, fields in json.loads(FILE.read_text()).items()}


def keep(replays: Sequence[Path]) -> None:
    """Of the build `new`: the settings `plain`, `wN` and `sN`, where their code differs."""
    kept = {}
    for path in replays:
        for launch, columns in json.loads(path.read_text()).items():
            codes = set()
            for column, record in sorted(columns.items()):
                match = _SETTING.fullmatch(column)
                if match and "us" in record and record["code"] not in codes:
                    codes.add(record["code"])
                    name = f"{launch},{_OPTIONS[match[1]]}={match[2]}" if match[1] else launch
                    kept[name] = [round(record["us"], 1), *map(record.get, Timing._fields[1:])]
    lines = (f"{json.dumps(name)}: {json.dumps(x)}" for name, x in sorted(kept.items()))
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
