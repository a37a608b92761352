"""For tests that read the simulator's errors."""

import inspect

import pytest

import tegula


def line_of(function, text):
    """The place of the first line that holds `text`, as messages give it."""
    function = getattr(function, "fn", function)
    lines, first = inspect.getsourcelines(function)
    number = first + next(i for i, line in enumerate(lines) if text in line)
    return f"{inspect.getfile(function)}:{number}:"


def error_of(launch, *arguments, **options):
    with pytest.raises(tegula.SimulationError) as caught:
        launch(*arguments, **options)
    return str(caught.value)
