"""Descriptors, bundled models, and asking a service."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.sparse as sp

import precondor
import precondor_models
from precondor.advisor.descriptor import STATISTICS, describe
from precondor.matrix.canonical import as_matrix
from precondor.preconditioners.candidates import XABCLIB
from tests import systems
from tests.running import free_port, web_server
from tests.systems import assert_solves, rhs


def statistics(A):
    return dict(zip(STATISTICS, describe(as_matrix(A)).statistics, strict=True))


@pytest.mark.parametrize("n", [1, 5, 64, 200])
def test_the_image_shows_each_blocks_density(n):
    A = systems.scattered(n, 0, 0.02)
    image, side = describe(as_matrix(A)).image, min(n, 64)
    member = (np.arange(n) * side // n == np.arange(side)[:, None]) * 1.0
    density = (member @ (A.toarray() != 0) @ member.T / np.outer(member.sum(1), member.sum(1)))[
        np.ix_(*[np.arange(64) * side // 64] * 2)
    ]
    assert np.array_equal(image.any(axis=2), density > 0)
    np.testing.assert_allclose(image[density > 0, 1], 1 + 254 * (1 + np.log10(density[density > 0]) / 8), atol=0.51)


def test_statistics_of_a_known_matrix():
    found = statistics(systems.convection(15))
    assert found["dominant rows"] == found["mirrored entries"] == 1
    assert found["asymmetry, quantile 0.5"] == pytest.approx(0.5)
    assert found["search: depth"] == pytest.approx(np.log10(29))
    assert statistics(systems.line(300))["factorised: error"] < -3  # diagonal ILU is exact on a tridiagonal matrix


@pytest.mark.parametrize("unit", [1e-200, -3.0, 1e200])
def test_the_descriptor_does_not_depend_on_units(unit):
    A = systems.scattered(500, 2, 0.01)
    plain, scaled = describe(as_matrix(A)), describe(as_matrix(unit * A))
    assert plain.traits == scaled.traits
    assert np.array_equal(plain.image, scaled.image)
    np.testing.assert_allclose(plain.statistics, scaled.statistics, atol=1e-5)


@pytest.mark.parametrize("model", ["default", "paper"])
def test_a_recommendation_rules_out_and_says_why(model):
    advice = precondor.recommend(systems.saddle(30), model=model)
    assert not {"jacobi", "gauss_seidel", "amg_sa"} & set(advice.ranking)
    assert {"schur", "lu"} <= set(advice.ranking)
    assert any("870 rows have no diagonal entry, which rules out jacobi" in reason for reason in advice.reasons)
    assert set(precondor.recommend(systems.poisson(9), "xabclib", model=model).ranking) == set(XABCLIB)


def test_the_default_model_knows_the_textbook_cases():
    assert precondor.recommend(systems.poisson3d(40)).method == "cg"
    assert precondor.recommend(systems.poisson(80) - 0.7 * sp.eye_array(6400)).preconditioner == "cholesky"
    assert not precondor.recommend(systems.scattered(30_000, 0, 2e-4)).preconditioner.startswith("lu")
    assert 0 < precondor.recommend(systems.poisson(40)).confidence < 1


def test_a_strange_matrix_is_flagged():
    random = np.random.default_rng(0)
    strange = np.triu(10 ** random.uniform(-30, 0, (300, 300))) * np.exp(1j * random.normal(size=(300, 300)))
    advice = precondor.recommend(strange[::-1])
    assert advice.unfamiliar and "unlike" in advice.reasons[-1]
    assert not precondor.recommend(systems.poisson(40)).unfamiliar


def test_a_model_from_the_future_is_refused_by_name(tmp_path):
    folder = shutil.copytree(precondor_models.FOLDER / "paper", tmp_path / "later")
    settings = json.loads((folder / "settings.json").read_text())
    (folder / "settings.json").write_text(json.dumps(settings | {"format_version": 99}))
    with pytest.raises(precondor.InputError, match="upgrade"):
        precondor.recommend(systems.poisson(5), model=folder)


def test_the_service_gives_the_local_advice(service, monkeypatch):
    A = systems.convection(40)
    local = precondor.recommend(A, solves=7)
    monkeypatch.setenv("PRECONDOR_SERVICE", service.url)
    remote = precondor.recommend(A, solves=7)
    assert (remote.source, remote.ranking, remote.reasons) == ("service", local.ranking, local.reasons)
    solution = precondor.solve(A, rhs(A))
    assert_solves(A, solution, rhs(A))
    assert solution.recommendation.source == "service"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda request: request.reply(500), "answered 500"),
        (lambda request: request.reply(200, b"<html>"), "not a recommendation"),
        (lambda request: request.reply(200, b'{"ranking": ["magic"]}'), "not a recommendation"),
        (lambda request: time.sleep(3), "did not answer"),
    ],
)
def test_a_bad_service_costs_one_warning(answer, cause):
    A, sent = systems.poisson(100), []
    with web_server(lambda request: sent.append(request.body) or answer(request)) as url:
        with pytest.warns(precondor.PrecondorWarning, match=cause):
            solution = precondor.solve(A, rhs(A), service=url)
        assert precondor.recommend(A, service=url).source == "local"
    assert_solves(A, solution, rhs(A))
    assert json.loads(sent[0])["version"] == 1
    assert len(sent[0]) < 25_000


def test_an_absent_service_costs_one_warning():
    with pytest.warns(precondor.PrecondorWarning, match="cannot be reached"):
        assert precondor.recommend(systems.poisson(5), service=f"http://127.0.0.1:{free_port()}").source == "local"


def test_advice_leaves_no_telemetry_identifier_in_the_home_folder(tmp_path):
    program = "import numpy, precondor; precondor.recommend(numpy.eye(3))"
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))


@pytest.mark.parametrize(
    ("A", "model"),
    [(systems.line(4000), "none"), (systems.poisson(20), "none"), (systems.poisson(130), "default")],
)
def test_only_a_system_of_few_entries_is_solved_without_the_network(A, model):
    solution = precondor.solve(A, rhs(A))
    assert_solves(A, solution, rhs(A))
    assert solution.recommendation.model == model


@pytest.mark.parametrize("is_complex", [False, True])
def test_one_uneven_entry_of_a_large_matrix_is_noticed(is_complex):
    P = systems.hermitian(170) if is_complex else systems.poisson(170)
    A = (P @ P).sorted_indices()
    assert A.nnz > 350_000
    assert as_matrix(A).traits.hermitian
    for place in (3, A.nnz // 2, A.nnz - 2):
        for change, hermitian in ((1e-7, False), (1e-11, True)):
            changed = A.copy()
            changed.data[place + (A.data[place] == A.data.max())] += change
            assert as_matrix(changed).traits.hermitian == hermitian
    assert as_matrix(1j * A.real).traits.complex_symmetric
