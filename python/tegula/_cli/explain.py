"""`tegula explain`: runs a script in this process, and explains the kernels that it compiles."""

from __future__ import annotations

import argparse
import contextlib
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import tegula
from tegula._explain import Explanation
from tegula.runtime import _compiler, compiled


@contextlib.contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Keeps what a script prints, even through C or a child, out of the explanation."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def _run_script(script: Path, arguments: list[str]) -> bool:
    """Whether it ended well."""
    tegula.install_as_triton()
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.parent))
    try:
        with _printing_to_stderr():
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as exit:
        if isinstance(exit.code, str):
            print(exit.code, file=sys.stderr)
        return not exit.code
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return False
    return True


def run(options: argparse.Namespace) -> int:
    # The script may change the working directory.
    script = Path(options.script).absolute()
    output = Path(options.output).absolute() if options.output else None
    if not script.is_file():
        raise ValueError(f"there is no script {options.script}")
    if output and output.exists() and output.samefile(script):
        raise ValueError("the explanation would overwrite the script; name another output")
    if output and not output.parent.is_dir():
        raise ValueError(f"there is no folder {output.parent} for the output")
    if options.target:
        os.environ.update(TEGULA_TARGET=_compiler.check_target(options.target), TEGULA_SIMULATE="1")

    # What torch.compile's workers compiled would go unseen.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    recording = compiled.recording = compiled.Recording([], not options.no_simulation)
    has_succeeded = _run_script(script, options.arguments)
    used = {kernel.hash: kernel for kernel in recording.kernels if kernel._has_won is not False}
    names = dict.fromkeys(kernel.name for kernel in used.values())
    if not names:
        raise ValueError(
            f"{options.script} compiled no kernel\n"
            "help: launch one in it, on CPU arrays if there is no GPU, or call its `warmup`"
        )
    for name in options.kernel or ():
        if name not in names:
            raise ValueError(f"{options.script} compiled no `{name}`, only {', '.join(names)}")

    explanation = Explanation(x for x in used.values() if x.name in (options.kernel or names))
    forms = {"json": explanation.to_json, "html": explanation.to_html, "htm": explanation.to_html}
    form = options.format or (output.suffix[1:].lower() if output else "text")
    text = forms.get(form, explanation.__str__)()
    if output:
        output.write_text(f"{text}\n", encoding="utf-8")
    else:
        print(text)
    return int(not has_succeeded)
