"""Labels and models that know only some of today's candidates."""

import json

import numpy as np
import pytest

import precondor
from precondor.advisor.forecast import prior
from precondor.advisor.model import load_model
from precondor.matrix.canonical import as_matrix
from precondor_training.collection import find_files
from precondor_training.dataset import ALL, load_dataset
from precondor_training.evaluation import pickers
from precondor_training.labelling.table import LabelTable, read_labels
from tests import systems
from tests.running import in_this_process
from tests.test_release_interface import STORED

LABELS, SYSTEMS = STORED / "labels.csv", STORED / "systems"
LEFT_OUT = {"jacobi", "jacobi+cg", "ilu0+bicgstab", "lu_symmetric"}
RELEASED = list(dict.fromkeys(label.candidate for label in read_labels(LABELS)))


def trained(folder, labels, *options):
    """One step is the first of the warm-up, at a rate of zero."""
    in_this_process("train", labels, SYSTEMS, "--steps", 1, "-o", folder, *options)
    return folder


def candidates_of(folder):
    return set(json.loads((folder / "settings.json").read_text())["candidates"])


@pytest.fixture(scope="module")
def fewer_labels(tmp_path_factory):
    path = tmp_path_factory.mktemp("fewer") / "labels.csv"
    LabelTable(path).append([label for label in read_labels(LABELS) if label.candidate not in LEFT_OUT])
    return path


@pytest.fixture(scope="module")
def narrow(fewer_labels):
    return trained(fewer_labels.parent / "narrow", fewer_labels)


def test_a_model_forecasts_only_what_it_had_labels_for(narrow):
    A = systems.poisson(12)
    assert candidates_of(narrow) == set(RELEASED) - LEFT_OUT
    assert "`lu_symmetric`" not in (narrow / "MODEL_CARD.md").read_text()
    assert precondor.recommend(A, model=narrow).forecasts["lu_symmetric"] == prior("lu_symmetric", as_matrix(A).traits)


def test_adapting_keeps_the_old_forecasts_and_starts_new_candidates_at_their_priors(narrow, tmp_path):
    from precondor_training.networks import export, forecaster

    data, parent, still = (
        load_dataset([LABELS], find_files([SYSTEMS])),
        load_model(narrow),
        forecaster.Schedule(steps=1),
    )
    A, wide = systems.poisson(12), tmp_path / "wide"
    export.export_forecaster(forecaster.train(data, still, export.weights_of(parent)), data, still, wide, parent)
    assert candidates_of(wide) == set(RELEASED)
    before, after = (precondor.recommend(A, model=model).forecasts for model in (narrow, wide))
    for name in candidates_of(narrow) & before.keys():
        np.testing.assert_allclose(after[name], before[name], rtol=1e-3, err_msg=name)
    for name in LEFT_OUT:
        np.testing.assert_allclose(after[name][:2], prior(name, as_matrix(A).traits)[:2], rtol=1e-3, err_msg=name)


def test_evaluation_picks_as_the_solver_would(narrow):
    data = load_dataset([LABELS], find_files([SYSTEMS]))
    costs = pickers.finished(load_model(narrow))(data, data).costs[ALL]
    for example, row in zip(data.examples, costs, strict=True):
        A = precondor.read_matrix(SYSTEMS / f"{example.matrix.split('/')[-1]}.npz")
        forecasts = precondor.recommend(A, RELEASED, model=narrow).forecasts
        found = np.array([row[ALL.candidates.index(name)] for name in forecasts])
        expected = np.array([each.expected_seconds() for each in forecasts.values()])
        np.testing.assert_allclose(found / found.min(), expected / expected.min(), rtol=1e-3)


def test_evaluation_never_picks_a_candidate_without_a_label(fewer_labels):
    data = load_dataset([fewer_labels], find_files([SYSTEMS]))
    picks = pickers.finished(load_model("default"))(data, data).costs[ALL].argmin(axis=1)
    assert {ALL.candidates[pick] for pick in picks} <= set(RELEASED) - LEFT_OUT
