"""Files that release 0.1.0 wrote still open and work, and its descriptor and models still mean the same."""

import base64
import csv
import json
import shutil
import zipfile

import numpy as np
import pytest

import precondor
import precondor_stencil
from precondor_training.labelling.table import read_labels
from tests import systems
from tests.running import precondor_command, web_server
from tests.test_release_interface import STORED, command, records

OUTPUTS = json.loads((STORED / "outputs.json").read_text())
MATRICES = ["convection", "poisson", "saddle", "hermitian", "scattered", "blocks"]
TRAINED = ["forecaster", "classifier"]  # the bundled models are retrained as the solver changes
LABELS = STORED / "labels.csv"


def matrix(name):
    return precondor.read_matrix(STORED / f"systems/{name}.npz")


def descriptor(name):
    return json.loads((STORED / f"descriptors/{name}.json").read_text())


def pixels(text, side):
    return np.frombuffer(base64.b64decode(text), np.uint8).reshape(side, side, 3).astype(np.float32)


def assert_forecasts(found, expected):
    for name, numbers in expected.items():
        np.testing.assert_allclose(found[name], numbers, rtol=1e-3, err_msg=name)


def among(ranking, known):
    return [name for name in ranking if name in known]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with zipfile.ZipFile(STORED / "models.zip") as archive:
        archive.extractall(folder)
    return folder


def test_every_cell_of_a_label_table_is_read():
    with LABELS.open(newline="") as file:
        rows = list(csv.DictReader(file))
    labels = read_labels(LABELS)
    assert len(labels) == 18 * len(MATRICES)
    assert {label.family for label in labels} == {"matrices", "=random"}
    for row, label in zip(rows, labels, strict=True):
        assert row.pop("format_version") == "1"
        for column, cell in row.items():
            value = getattr(label, column)
            if isinstance(value, float):
                np.testing.assert_equal(value, float(cell), err_msg=column)
            else:
                assert ("" if value is None else str(value)) == cell.removeprefix("'"), column


def test_labelling_resumes_a_table(tmp_path):
    table = shutil.copy(LABELS, tmp_path / "labels.csv")
    shutil.copytree(STORED / "systems", tmp_path / "matrices")
    shutil.copy(STORED / "systems/poisson.npz", tmp_path / "matrices/new.npz")
    flags = ["-o", table, "--candidates", "jacobi", "--workers", 1, "--time-limit", 30]
    result = precondor_command("label", tmp_path / "matrices", *flags)
    assert result.returncode == 0, result.stderr
    *old, new = read_labels(table)
    assert old == read_labels(LABELS)
    assert (new.matrix, new.candidate, new.status, new.rhs) == ("matrices/new", "jacobi", "converged", "product")
    assert {line.split(",")[0] for line in table.read_text().splitlines()[1:]} == {"1"}
    refused = precondor_command("label", tmp_path / "matrices", *flags, "--rhs", "ones")
    assert refused.returncode == 2 and "holds only b = A·x" in refused.stderr


def test_a_stored_forecaster_is_adapted_to_stored_labels(models, tmp_path):
    """One step is the first of the warm-up, at a rate of zero, so the stored weights must come through whole."""
    flags = ["--from", models / "forecaster", "--steps", 1, "--seed", 1, "-o", tmp_path / "adapted"]
    result = precondor_command("train", LABELS, STORED / "systems", *flags)
    assert result.returncode == 0, result.stderr[-3000:]
    assert json.loads((tmp_path / "adapted/settings.json").read_text())["training"]["matrices"] == len(MATRICES)
    advice = precondor.recommend(matrix("convection"), model=tmp_path / "adapted")
    assert_forecasts(advice.forecasts, OUTPUTS["convection"]["forecaster"]["forecasts"])


@pytest.mark.parametrize("model", TRAINED)
def test_a_stored_model_folder_advises_the_solver(models, model):
    A = matrix("convection")
    solution = precondor.solve(A, systems.rhs(A), model=str(models / model))
    systems.assert_solves(A, solution, systems.rhs(A))
    assert solution.recommendation.model == model


@pytest.mark.parametrize("model", TRAINED)
@pytest.mark.parametrize("name", MATRICES)
def test_a_model_advises_as_it_did(models, name, model):
    expected = OUTPUTS[name][model]
    advice = precondor.recommend(matrix(name), expected["ranking"], model=models / model)
    assert (advice.ranking[0], advice.unfamiliar) == (expected["ranking"][0], expected["unfamiliar"])
    if expected["confidence"] is not None:
        assert advice.confidence == pytest.approx(expected["confidence"], rel=1e-3)
    assert_forecasts(advice.forecasts, expected["forecasts"])


@pytest.mark.parametrize("model", TRAINED)
def test_a_stored_network_gives_the_same_outputs_for_stored_descriptors(models, model, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    network = onnxruntime.InferenceSession((models / model / "model.onnx").read_bytes())
    inputs = {
        "image": np.array([pixels(descriptor(name)["image"], 64) for name in MATRICES]),
        "detail": np.array([pixels(descriptor(name)["detail"], 16) for name in MATRICES]),
        "numbers": np.array([OUTPUTS[name]["numbers"] for name in MATRICES], np.float32),
    }
    outputs = network.run(None, {each.name: inputs[each.name] for each in network.get_inputs()})[0]
    np.testing.assert_allclose(outputs, [OUTPUTS[name][model]["outputs"] for name in MATRICES], rtol=1e-4, atol=1e-5)


def ask_the_releases_service(A):
    """The advice, and what was sent to a service that knows only version 1 and answers as the release's did."""
    sent, reply = [], (STORED / "recommendation.json").read_bytes()

    def answer(request):
        if not request.path.startswith("/v1/recommend/descriptor"):
            return request.reply(404)
        sent.append(json.loads(request.body))
        return request.reply(200, reply) if sent[-1]["version"] == 1 else request.reply(422)

    with web_server(answer) as url:
        return precondor.recommend(A, service=url), sent[-1]


@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix_has_the_same_descriptor(name):
    found, expected = ask_the_releases_service(matrix(name))[1], descriptor(name)
    assert found["version"] == 1
    assert found["traits"].items() >= expected["traits"].items()
    np.testing.assert_allclose(found["statistics"], expected["statistics"], rtol=1e-5, atol=1e-6)
    for picture, side in (("image", 64), ("detail", 16)):
        # Another machine's logarithm may tip a rare pixel to the next level.
        difference = np.abs(pixels(found[picture], side) - pixels(expected[picture], side))
        assert difference.max() <= 1 and difference.mean() < 0.002, picture


def test_the_releases_reply_is_understood():
    advice = ask_the_releases_service(matrix("convection"))[0]
    reply = json.loads((STORED / "recommendation.json").read_text())
    assert advice.source == "service"
    assert among(advice.ranking, reply["ranking"]) == reply["ranking"]
    assert (advice.confidence, advice.unfamiliar) == (reply["confidence"], reply["unfamiliar"])
    assert_forecasts(advice.forecasts, {name: list(each.values()) for name, each in reply["forecasts"].items()})


@pytest.mark.parametrize("name", MATRICES)
def test_the_service_answers_a_stored_descriptor(service, name):
    expected = precondor.recommend(matrix(name))
    advice = service.client.post("/v1/recommend/descriptor", json=descriptor(name)).json()
    assert advice["ranking"][0] == expected.ranking[0]
    keys = ("setup_seconds", "iteration_seconds", "failure")
    found = {candidate: [each[key] for key in keys] for candidate, each in advice["forecasts"].items()}
    assert_forecasts(found, {name: list(each) for name, each in expected.forecasts.items()})


@pytest.mark.parametrize("kind", ["tuned", "named", "auto"])
def test_stored_settings_load_whole_and_solve(kind):
    path, A = STORED / f"settings_{kind}.json", matrix("convection")
    stored, settings = json.loads(path.read_text()), precondor.Settings.load(path)
    assert stored.pop("format_version") == 1
    assert {key: getattr(settings, key) for key in stored} == stored
    solution = precondor.solve(A, systems.rhs(A), settings=path)
    systems.assert_solves(A, solution, systems.rhs(A))
    assert stored["candidate"] in ("auto", solution.attempts[-1].candidate)


@pytest.mark.parametrize("name", ["fields.npz", "fit.npz"])
def test_stored_fields_follow_from_their_constants(name):
    with np.load(STORED / name) as stored:
        field = precondor_stencil.PhaseField(*(float(stored[key]) for key in ("tau", "epsilon", "spacing", "dt")))
        fields = precondor_stencil.simulate(field, stored["initial"], float(stored["m"]), stored["times"])
        np.testing.assert_allclose(fields, stored["fields"], rtol=1e-10)


@pytest.mark.parametrize("name", ["fields.npz", "fit.npz"])
def test_the_command_simulates_from_stored_fields(name, tmp_path):
    with np.load(STORED / name) as stored:
        flags = ["--m", float(stored["m"]), "--steps", 24, "--snapshots", 3, "-o", tmp_path / "again.npz"]
        command("stencil", "simulate", STORED / name, *flags)
        with np.load(tmp_path / "again.npz") as again:
            for key in ("fields", "times", "tau", "epsilon", "spacing", "dt", "initial", "m"):
                np.testing.assert_allclose(again[key], stored[key], rtol=1e-10, err_msg=key)


def test_the_command_fits_stored_fields(tmp_path):
    [fit] = records("stencil", "assimilate", STORED / "fields.npz", "-o", tmp_path / "fit.npz")
    with np.load(STORED / "fit.npz") as stored, np.load(tmp_path / "fit.npz") as again:
        assert fit["m"] == pytest.approx(float(stored["m"]), abs=1e-3)
        assert set(stored) <= set(again)
        np.testing.assert_allclose(again["fields"], stored["fields"], atol=1e-3)
