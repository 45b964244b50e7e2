"""The phase-field model, its adjoint, its blocked sweeps and its commands."""

import json
import re
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from precondor import InputError
from precondor_stencil import PhaseField, assimilate, simulate
from precondor_stencil.adjoint import Misfit
from precondor_stencil.performance import published_bounds
from precondor_stencil.simulation import grains, stepper_for
from precondor_stencil.sweeps import Blocking
from precondor_stencil.timing import Bench, Setting
from tests.running import precondor_command

FIELD = PhaseField(tau=1.3, epsilon=0.9, spacing=1.1, dt=0.2)


def numpy_steps(phi, m, steps):
    for _ in range(steps):
        padded = np.pad(phi, 1, "edge")
        laplacian = (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * phi) / 1.1**2
        phi = phi + 0.2 / 1.3 * (0.9**2 * laplacian + phi * (1 - phi) * (phi - 0.5 + m))
    return phi


def misfit_of(observed, steps, threads=1, blocking=None, memory=np.inf):
    return Misfit(stepper_for(FIELD, FIELD.dt, observed.shape[1:], threads, blocking), observed, steps, memory)


def test_the_travelling_front_converges_at_second_order():
    errors, tau, epsilon, m, time = [], 2.0, 0.7, 0.3, 4.0
    for h in (0.5, 0.25, 0.125):
        x = np.tile(np.arange(-20, 20, h), (3, 1))
        start, exact = (0.5 - 0.5 * np.tanh(x / (8**0.5 * epsilon) - m * t / (2 * tau)) for t in (0, time))
        errors.append(np.abs(simulate(PhaseField(tau, epsilon, h, h * h / 4), start, m, [time])[0] - exact).max())
    np.testing.assert_allclose(np.log2(errors[:-1]) - np.log2(errors[1:]), 2, atol=0.1)


def test_an_unstable_step_is_refused_and_the_named_one_is_stable():
    chequers = np.indices((20, 20)).sum(axis=0) % 2
    with pytest.raises(InputError, match="unstable") as refusal:
        simulate(PhaseField(dt=0.3), chequers, 0.4, [3])
    largest = float(re.search(r"stable one is ([\d.]+)\.", str(refusal.value))[1])
    fields = simulate(PhaseField(dt=largest), chequers, 0.4, largest * np.arange(1, 200))
    assert 0 <= fields.min() <= fields.max() <= 1
    with pytest.raises(InputError, match="unstable"):
        simulate(PhaseField(dt=1.001 * largest), chequers, 0.4, [0])


@pytest.mark.parametrize("seed", range(60))
def test_any_blocking_agrees_with_the_naive_sweep_and_numpy(seed):
    random = np.random.default_rng(seed)
    shape, blocking = random.integers(1, 50, 2), tuple(random.integers(1, (30, 30, 12)).tolist())
    threads, steps = int(random.integers(1, 4)), int(random.integers(1, 25))
    initial, observed = random.random(shape), random.random((1, *shape))
    blocked = simulate(FIELD, initial, -0.2, [0.2 * steps], threads=threads, blocking=blocking)[0]
    np.testing.assert_allclose(blocked, numpy_steps(initial, -0.2, steps), atol=1e-13)
    naive, tiled = (misfit_of(observed, [steps], *how)(initial, -0.2) for how in ((), (threads, blocking)))
    for one, other in zip(naive, tiled, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize(("in_field", "in_m"), [(1, 0), (0, 1), (1, 1)])
def test_the_taylor_remainder_is_of_second_order(in_field, in_m):
    random = np.random.default_rng(0)
    initial, observed, steps = random.uniform(0.2, 0.8, (13, 17)), random.random((3, 13, 17)), [0, 7, 20]
    direction = in_field * random.standard_normal(initial.shape)

    def reference(h):
        fields = [numpy_steps(initial + h * direction, 0.1 + h * in_m, count) for count in steps]
        return 0.5 * ((fields - observed) ** 2).sum()

    value, gradient, slope = misfit_of(observed, steps)(initial, 0.1)
    remainders = [abs(reference(h) - value - h * ((gradient * direction).sum() + slope * in_m)) for h in (1e-3, 1e-4)]
    assert np.log10(remainders[0] / remainders[1]) == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("planes", [9, 12, 30])
def test_checkpoints_keep_to_the_budget_and_change_nothing(planes):
    random = np.random.default_rng(0)
    initial, observed, steps = random.random((200, 256)), random.random((3, 200, 256)), [1, 40, 90]
    expected = misfit_of(observed, steps)(initial, 0.1)
    tracemalloc.start()
    found = misfit_of(observed, steps, memory=planes * initial.nbytes)(initial, 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= planes * initial.nbytes
    for one, other in zip(expected, found, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-11, atol=1e-12)


def test_clean_observations_give_back_m_and_the_initial_field():
    initial, times = grains(FIELD, 32), [0.4, 3, 6]
    fit = assimilate(FIELD, simulate(FIELD, initial, -0.15, times), times, m=0.3)
    assert fit.m == pytest.approx(-0.15, rel=2e-3)
    assert np.abs(fit.initial - initial).max() < 0.02
    assert 0 < fit.initial.min() < fit.initial.max() < 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"times": [2, 1]}, "must rise"),
        ({"times": [1, 2, 3]}, "each with a time"),
        ({"times": [1, 2.1]}, "whole number of time steps"),
        ({"observed": np.full((2, 4, 4), np.nan)}, r"fields\[0, 0, 0\] is nan"),
        ({"observed": np.full((2, 4, 4), 255)}, "Scale them"),
        ({"m": 0.5}, "strictly between"),
        ({"memory_limit": 100}, "too small"),
        ({"blocking": (8, 8, 0)}, "depth"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        assimilate(FIELD, **{"observed": np.zeros((2, 4, 4)), "times": [1, 2]} | changes)


def test_the_published_bounds_count_first_steps_and_sleeves():
    bench = Bench(32, 4, backward=False, threads=1)
    triad = bench.triad[1]
    assert published_bounds(bench, Setting(1, Blocking())) == pytest.approx((2 * triad, 4 * triad))
    cheap = (30**2 + 28**2 + 26**2) / (4 * 32**2)  # four pyramids, at steps 1 to 3
    assert published_bounds(bench, Setting(1, Blocking(16, 16, 4)))[1] == pytest.approx((4 - 2 * cheap) * triad)


def stencil(folder, *arguments):
    result = precondor_command("stencil", *arguments, "--json", cwd=folder)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_twin_recovers_m_within_one_percent(tmp_path):
    assert stencil(tmp_path, "assimilate", "--twin", "0.2")[-1]["m"] == pytest.approx(0.2, rel=0.01)
    assert Image.open(tmp_path / "fit.png").width > 500


def test_a_simulated_file_can_be_assimilated(tmp_path):
    stencil(tmp_path, "simulate", "--size", "40", "--steps", "50", "--m", "-0.1", "--tau", "2")
    assert stencil(tmp_path, "assimilate", "fields.npz")[-1]["m"] == pytest.approx(-0.1, rel=0.01)
    np.savez(tmp_path / "other.npz", pictures=np.zeros(3))
    result = precondor_command("stencil", "assimilate", "other.npz", cwd=tmp_path)
    assert "no array named 'fields'" in result.stderr
    assert "Traceback" not in result.stderr


def test_model_and_tune_name_a_setting_that_simulate_takes(tmp_path):
    *settings, choice = stencil(tmp_path, "model", "--size", "200", "--steps", "6", "--runs", "4")
    assert all(each["lower"] <= each["upper"] for each in settings)
    assert choice["best"]["blocking"] == min(settings, key=lambda each: each["refined"])["blocking"]
    best = stencil(tmp_path, "tune", "--size", "200", "--steps", "6", "--backward", "--time-limit", "1")[-1]
    tuned = stencil(tmp_path, "simulate", "--blocking", *map(str, best["blocking"]))[-1]
    assert tuned["mean"] == pytest.approx(stencil(tmp_path, "simulate")[-1]["mean"], rel=1e-12)
    assert {"stencil_model.png", "stencil_tune.png"} <= {path.name for path in tmp_path.iterdir()}
