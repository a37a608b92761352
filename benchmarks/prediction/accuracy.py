"""The model's errors on libraries that it was not fitted to, and how well it ranks configurations."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.prediction import fitting
from benchmarks.prediction.samples import Sample

_MEDIAN_ERROR, _FAR, _MILLISECONDS, _MOST = 0.15, 0.4, 50, 0.9
_TRIED, _NEAR = 3, 1.03


def _show_errors(title: str, samples: Sequence[Sample], predicted: Mapping[str, float]) -> bool:
    errors = np.abs([predicted[x.name] / x.microseconds - 1 for x in samples])
    median, within = np.median(errors), np.mean(errors <= _FAR)
    print(f"{title:36}{len(samples):8}{median:14.1%}{within:14.1%}")
    return bool(median <= _MEDIAN_ERROR and within >= _MOST)


def _show_choices(samples: Sequence[Sample], predicted: Mapping[str, float]) -> bool:
    problems = collections.defaultdict(list)
    for sample in sorted(samples, key=lambda x: predicted[x.name]):
        if sample.suite not in ("sweep", "causes"):
            problems[sample.problem].append(sample.microseconds)
    # With fewer configurations any model would do.
    ranked = [times for times in problems.values() if len(times) > _TRIED]
    if not ranked:
        return True
    print(
        f"\n{len(ranked)} problems of the yardstick and the field have over {_TRIED} configurations."
    )
    for tried in (1, _TRIED):
        losses = np.array([min(times[:tried]) / min(times) for times in ranked])
        share = np.mean(losses <= _NEAR)
        print(
            f"The best {tried} by prediction come within 3% of the true best in {share:.1%}, "
            f"lose {np.exp(np.log(losses).mean()) - 1:.1%} on average and {losses.max() - 1:.0%} at worst."
        )
    return bool(share >= _MOST)


def report(samples: Sequence[Sample], worst: int) -> bool:
    """Whether every target is met."""
    print(f"{'':36}{'launches':>8}{'median error':>14}{'within 40%':>14}")
    predicted: dict[str, float] = {}
    libraries = sorted({sample.library for sample in samples})
    for library in libraries:
        unseen = [x for x in samples if x.library == library]
        seen = [x for x in samples if x.library not in (library, *fitting.LEFT_OUT)]
        calibration = fitting.fit(seen) if seen else {}
        predicted |= {x.name: x.predict(calibration) for x in unseen}
        _show_errors(f"{library}, {'left out' if seen else 'as shipped'}", unseen, predicted)
    is_accurate = _show_errors("all of those", samples, predicted)
    _show_errors("all, as shipped", samples, {x.name: x.predict({}) for x in samples})
    chooses_well = _show_choices(samples, predicted)

    times = [sample.milliseconds for sample in samples]
    print(
        f"A prediction takes {np.median(times):.0f} ms at the median and {max(times):.0f} at most; "
        f"{sum(time >= _MILLISECONDS for time in times)} take {_MILLISECONDS} or more."
    )
    if changed := sum(not sample.is_as_timed for sample in samples):
        print(f"{changed} launches have other threads, registers or shared memory than when timed.")
    by_error = sorted(samples, key=lambda x: -abs(np.log(predicted[x.name] / x.microseconds)))
    for sample in by_error[:worst]:
        print(f"{predicted[sample.name]:10.1f} for {sample.microseconds:8.1f} us  {sample.name}")
    return is_accurate and chooses_well and max(times) < _MILLISECONDS
