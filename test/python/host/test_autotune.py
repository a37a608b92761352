"""What holds on any device. test/driver covers the timing."""

import copy

import pytest
import torch

import tegula
import tegula.language as tl


def _add(x, total, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    tl.static_assert(BLOCK <= 256)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = None if EVEN else i < n
    values = tl.load(x + i, mask=live)
    tl.store(x + i, values + 1, mask=live)
    tl.atomic_add(total, tl.sum(values))


def grid(meta):
    return (tegula.cdiv(meta["n"], meta["BLOCK"]),)


def configs(*blocks, **options):
    return [tegula.Config({"BLOCK": block}, **options) for block in blocks]


def test_trials_leave_no_trace(device):
    tuning = tegula.autotune(configs(64, 128), ["n"], reset_to_zero=["total"], restore_value=["x"])
    x, total = torch.ones(200, device=device), torch.zeros(1, device=device)
    tuning(tegula.jit(_add))[grid](x, total, 200)
    assert total.item() == 200 and (x == 2).all()


@pytest.mark.parametrize("blocks", [(64, 128), (512, 128)])
def test_a_first_launch_is_reset_however_its_configuration_is_chosen(device, blocks):
    for _ in range(2):  # On a GPU, the second finds the first's choice on disk.
        tuning = tegula.autotune(
            configs(*blocks), ["n"], reset_to_zero=["total"], restore_value=["x"]
        )
        kernel = tuning(tegula.jit(_add))
        total = torch.full([1], 7.0, device=device)
        for expected in (200, 400):
            kernel[grid](torch.ones(200, device=device), total, 200)
            assert total.item() == expected


def test_without_the_model_host_arrays_take_the_first_that_compiles(monkeypatch):
    monkeypatch.setenv("TEGULA_TUNE_BY_MODEL", "0")
    kernel = tegula.autotune(configs(512, 128, 64), ["n"])(tegula.jit(_add))
    total = torch.zeros(1)
    for _ in range(2):
        kernel[grid](torch.ones(200), total, 200)
    assert kernel.best_config.kwargs == {"BLOCK": 128} and total.item() == 400


def test_a_configurations_hook_runs_before_every_launch(device):
    cleared = configs(64, pre_hook=lambda arguments: arguments["total"].zero_())
    kernel = tegula.autotune(cleared, ["n"])(tegula.jit(_add))
    total = torch.zeros(1, device=device)
    for _ in range(2):
        kernel[grid](torch.ones(100, device=device), total, 100)
        assert total.item() == 100


def test_heuristics_stack_either_way(device):
    even = tegula.heuristics({"EVEN": lambda args: args["n"] % args.get("BLOCK", 128) == 0})
    tuning = tegula.autotune(configs(64, 128), ["n"], reset_to_zero=["total"], restore_value=["x"])
    for kernel in (tuning(even(tegula.jit(_add))), even(tuning(tegula.jit(_add)))):
        for n in (128, 100):
            total = torch.zeros(1, device=device)
            kernel[grid](torch.ones(n, device=device), total, n)
            assert total.item() == n


def test_a_heuristic_sees_the_earlier_ones(device):
    values = {"BLOCK": lambda args: args["n"] // 2, "EVEN": lambda args: args["BLOCK"] == 32}
    seen = {}
    x, total = torch.ones(64, device=device), torch.zeros(1, device=device)
    tegula.heuristics(values)(tegula.jit(_add))[lambda meta: seen.update(meta) or (2,)](
        x, total, 64
    )
    assert (seen["BLOCK"], seen["EVEN"], total.item()) == (32, True, 64)


@pytest.mark.parametrize("blocks", [(64,), (64, 128)])
def test_passing_a_tuned_argument_is_an_error(blocks):
    kernel = tegula.autotune(configs(*blocks), ["n"])(tegula.jit(_add))
    with pytest.raises(ValueError, match="was passed BLOCK, which autotune chooses"):
        kernel[grid](torch.ones(8), torch.zeros(1), 8, BLOCK=8)


def test_warmup_compiles_each_that_fits():
    kernel = tegula.autotune(configs(64, 512, 128), ["n"])(tegula.jit(_add))
    compiled = kernel.warmup(torch.float32, torch.float32, 100, grid=(1,))
    assert len({variant.hash for variant in compiled}) == 2


def test_a_subclass_sees_each_launch():
    class Counting(tegula.runtime.Autotuner):
        launches = 0

        def run(self, *args, **kwargs):
            self.launches += 1
            return super().run(*args, **kwargs)

    jitted = tegula.jit(_add)
    kernel = Counting(jitted, jitted.arg_names, configs(64), ["n"], None, None)
    for _ in range(2):
        kernel[grid](torch.ones(8), torch.zeros(1), 8)
    assert kernel.launches == 2 and kernel.base_fn is _add


def test_a_copy_works_apart_from_its_original():
    kernel = tegula.autotune(configs(64), ["n"])(tegula.jit(_add))
    kernel[grid](torch.ones(8), torch.zeros(1), 8)
    other = copy.deepcopy(kernel)
    other.configs = configs(32)
    other[grid](torch.ones(8), torch.zeros(1), 8)
    assert (kernel.best_config.kwargs, other.best_config.kwargs) == ({"BLOCK": 64}, {"BLOCK": 32})


def test_configurations_compare_by_value():
    assert len({*configs(64), *configs(64), *configs(64, num_warps=8)}) == 2
    assert str(*configs(64)) == "BLOCK: 64, num_warps: 4, num_ctas: 1, num_stages: 3, maxnreg: None"


def test_the_decorators_go_above_jit():
    with pytest.raises(TypeError, match="goes above @tegula.jit"):
        tegula.autotune(configs(64), [])(_add)


def test_a_configuration_is_not_a_dictionary():
    with pytest.raises(TypeError, match=r"as in Config\({'BLOCK': 64}\)"):
        tegula.autotune([{"BLOCK": 64}], [])(tegula.jit(_add))


def test_a_misspelt_array_to_reset_is_pointed_out():
    with pytest.warns(UserWarning, match="no parameter 'totl'") as caught:
        tegula.autotune(configs(64), ["n"], reset_to_zero=["totl"])(tegula.jit(_add))
    assert caught[0].filename == __file__


def test_a_key_that_names_no_parameter_warns_and_still_runs(device):
    with pytest.warns(UserWarning, match="no parameter 'N', so") as caught:
        kernel = tegula.autotune(configs(64, 128), ["N", "n"], restore_value=["x"])(
            tegula.jit(_add)
        )
    assert caught[0].filename == __file__
    x = torch.ones(200, device=device)
    kernel[grid](x, torch.zeros(1, device=device), 200)
    assert (x == 2).all()
