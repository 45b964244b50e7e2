"""Generate, label, train, adapt, evaluate and serve, at a small scale."""

import http.server
import json
import threading
from dataclasses import replace

import numpy as np
import pytest

import precondor
from precondor.advisor.model import load_model
from precondor.advisor.ranking import rank
from precondor_training.collection import find_files
from precondor_training.dataset import SIX, Dataset, load_dataset
from precondor_training.download import DownloadError, download_matrix
from precondor_training.evaluation import protocols
from precondor_training.evaluation.scores import score
from tests import systems
from tests.running import in_this_process as run
from tests.running import precondor_command


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    run("generate", "time_step", "pressure", "markov_chain", "--count", 5, "-o", folder / "made")
    options = "--candidates", "xabclib", "--rhs", "random,product", "--workers", 1
    assert precondor_command("label", folder / "made", "-o", folder / "labels.csv", *options).returncode == 0
    return folder / "labels.csv", folder / "made"


@pytest.mark.parametrize("options", [["--paper"], [], ["--from", "default"]], ids=["paper", "fresh", "adapted"])
def test_a_trained_model_agrees_with_keras_and_advises_the_solver(sources, tmp_path, options):
    assert "agrees with Keras" in run("train", *sources, "-o", tmp_path / "ours", "--steps", 60, *options)
    A = systems.convection(20)
    solution = precondor.solve(A, systems.rhs(A), model=tmp_path / "ours")
    systems.assert_solves(A, solution, systems.rhs(A))
    assert solution.recommendation.model == "ours"
    assert "15 generated matrices" in (tmp_path / "ours/MODEL_CARD.md").read_text()
    records = list(
        map(json.loads, run("evaluate", *sources, "--model", tmp_path / "ours", "-o", tmp_path, "--json").splitlines())
    )
    assert {record["protocol"] for record in records} == {"Seen families"}
    assert (tmp_path / "plots.png").exists()


def test_no_family_is_on_both_sides_of_a_split(sources):
    from precondor_training.evaluation.pickers import constant

    data, splits = load_dataset([sources[0]], find_files([sources[1]])), []

    def picker(training, test):
        splits.append((set(training.families), set(test.families)))
        return constant(training, test)

    results = list(protocols.evaluate(data, protocols.unseen_families(data, {}), "constant", picker))
    assert len(splits) == 3
    assert not any(trained & tested for trained, tested in splits)
    assert len(results[0].matrices) == (data.solved(SIX) & data.with_side(product=False)).sum()


def test_the_paper_protocol_keeps_a_matrix_on_one_side_and_scores_only_products(sources):
    data = load_dataset([sources[0]], find_files([sources[1]]))
    protocol = protocols.paper_protocol(data, 0)
    for test in protocol.test_sets:
        assert data.count(test) == 3 and not set(data.subset(test).matrices) & set(data.subset(~test).matrices)
    assert {each.side for each in data.subset(data.with_side(protocol.product)).examples} == {"product"}
    assert len(data) == 30 and data.family_weights.sum() == pytest.approx(15)


def test_what_a_model_learns_does_not_depend_on_the_machines_speed(sources):
    from precondor_training.networks.losses import targets_of

    def slower(label):
        times = ("setup_seconds", "iteration_seconds", "verified_seconds", "checked_seconds", "limit_seconds")
        return label.model_copy(update={name: 3 * getattr(label, name) for name in times if getattr(label, name)})

    data = load_dataset([sources[0]], find_files([sources[1]]))
    elsewhere = Dataset([replace(e, race={name: slower(each) for name, each in e.race.items()}) for e in data.examples])
    for counted, gap in ((True, 0), (False, np.log(3))):
        here, there = (targets_of(each, data.candidates, counted) for each in (data, elsewhere))
        np.testing.assert_allclose((there["total"] - here["total"])[here["verified"] > 0], gap, atol=1e-5)


def test_scores_by_hand():
    seconds = np.array([[1, 1.2], [4, 1], [1, np.inf]])
    found = score(seconds, np.array([1, 0, 1]), np.array([1, 1, 2.0]))
    assert (found.right, found.within_quarter, found.converges) == (0, 0.25, 0.5)
    assert found.slowdown == pytest.approx((1.2 * 4 * 25**2) ** 0.25)


def with_winners(data, winners):
    """Each matrix's winner takes a thirtieth of the others' time."""

    def race(example, winner):
        seconds = {name: 1e-4 if name == winner else 3e-3 for name in ("none", "jacobi", "ilut")}
        changes = {"status": "converged", "lower_bound": False, "setup_seconds": 1e-6, "work": None}
        return {
            name: example.race[name].model_copy(update=changes | {"iteration_seconds": each, "verified_seconds": each})
            for name, each in seconds.items()
        }

    return Dataset(
        [replace(each, race=race(each, winner)) for each, winner in zip(data.examples, winners, strict=True)]
    )


def test_adapting_takes_effect_only_where_held_out_labels_show_a_gain(sources):
    from precondor_training.networks import adapting, forecaster

    data, parent = load_dataset([sources[0]], find_files([sources[1]])), load_model("default")
    data, schedule = data.subset(data.raced[:, 2]), forecaster.Schedule(steps=60, learning_rate=1e-3)
    old = parent.run([example.descriptor for example in data.examples])

    surprising = with_winners(data, ["none"] * len(data))
    learnt = adapting.adapt(surprising, schedule, parent)
    picked = adapting.slowdowns_of(forecaster.predict(learnt.network, data), parent.candidates, surprising)
    assert learnt.trial.shows_gain and learnt.trial.before.mean() > 10 and picked.max() == 1

    names = ["none", "jacobi", "ilut"]
    foreseen = [rank(each.descriptor, names, 1, parent).ranking[0] for each in data.examples]
    kept = adapting.adapt(with_winners(data, foreseen), schedule, parent)
    assert "old model's answers are kept" in str(kept.trial)
    np.testing.assert_allclose(forecaster.predict(kept.network, data), old, rtol=1e-3, atol=1e-4)


def test_a_mirrors_login_is_sent_and_stands_in_no_error(tmp_path):
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["Authorization"]))
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(DownloadError) as failure:
            download_matrix(f"http://ali:sesame@127.0.0.1:{server.server_port}/a@b", "HB/x", tmp_path, 0)
    assert heard == [("/a@b/MM/HB/x.tar.gz", "Basic YWxpOnNlc2FtZQ==")]
    assert "sesame" not in f"{failure.value} {failure.value.__cause__}"
