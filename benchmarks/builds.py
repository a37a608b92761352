"""Which compiler a process runs, and with what settings."""

import ast
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

ROOT = Path(__file__).parent.parent
CACHE = ROOT / ".cache" / "benchmarks"
SYNTAX = """A build is NAME[=PACKAGE][,KEY=VALUE...]. PACKAGE is a folder that holds the package `tegula`,
or a git revision, which is built once; without it, the installed Tegula serves. A KEY in capitals is
an environment variable, and any other an option that every launch gets. The NAME `triton` is Triton."""


class Setting(NamedTuple):
    """NAME[,KEY=VALUE...]. A value may have commas, as in TEGULA_DISABLE=roles,persist."""

    name: str
    variables: dict[str, str]
    options: dict[str, Any]

    @staticmethod
    def parse(text: str) -> "Setting":
        name, *pairs = re.split(r",(?=\w+=)", text)
        items = [pair.partition("=")[::2] for pair in pairs]
        variables = {key: value for key, value in items if key.isupper()}
        options = {key: ast.literal_eval(value) for key, value in items if key not in variables}
        return Setting(name, variables, options)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with mock.patch.dict(os.environ, self.variables):
            yield


class Build(NamedTuple):
    name: str
    folder: Path | None
    setting: Setting

    @staticmethod
    def parse(text: str) -> "Build":
        setting = Setting.parse(text)
        name, _, package = setting.name.partition("=")
        if not package:
            return Build(name, None, setting)
        folder = Path(package) if os.path.isdir(package) else _build_revision(package)
        if not (folder / "tegula" / "__init__.py").exists():
            raise SystemExit(f"{folder} holds no package `tegula`")
        return Build(name, folder.absolute(), setting)

    @property
    def is_triton(self) -> bool:
        return self.name == "triton"

    def activate(self, caches: Path) -> None:
        """Make this build answer `import triton`, with its caches under the given folder."""
        for tool in ("TEGULA", "TRITON", "TORCHINDUCTOR"):
            os.environ[f"{tool}_CACHE_DIR"] = str(caches / tool.lower())
        # Libraries choose their kernels by Triton's version, so all builds must give the same.
        os.environ.setdefault("TEGULA_TRITON_VERSION", "3.6")
        os.environ.update(self.setting.variables)
        if self.name in ("triton", "vendor"):
            return
        if self.folder:
            sys.path.insert(0, str(self.folder))
            # An editable installation has a finder, which comes before the path.
            sys.meta_path[:] = [x for x in sys.meta_path if "editable" not in x.__module__]
        import tegula

        tegula.install_as_triton()


def _build_revision(revision: str) -> Path:
    git = ["git", "-C", str(ROOT)]
    found = subprocess.run([*git, "rev-parse", f"{revision}^{{commit}}"], capture_output=True)
    if found.returncode:
        raise SystemExit(f"{revision} is neither a folder nor a git revision")
    commit = found.stdout.decode().strip()
    folder = CACHE / "packages" / commit
    if not folder.exists():
        print(f"building {revision} into {folder}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as source:
            archive = subprocess.check_output([*git, "archive", commit])
            subprocess.run(["tar", "-xC", source], input=archive, check=True)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", folder, source], check=True)
    return folder
