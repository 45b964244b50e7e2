"""Model folders of earlier versions load, and those of later ones are refused."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import precondor
import precondor_models
from precondor.advisor import descriptor, model
from precondor.matrix.canonical import as_matrix
from tests import systems

NEWEST = {"format_version": model.FORMAT_VERSION, "descriptor_version": descriptor.VERSION}


def folder_with(tmp_path, name="default", **changes):
    folder = shutil.copytree(precondor_models.FOLDER / name, tmp_path / name)
    path = folder / model.SETTINGS
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder


@pytest.fixture
def next_release(monkeypatch):
    """Call it to raise both versions, and to add two numbers to the descriptor."""
    describe = descriptor.describe

    def describe_more(matrix):
        described = describe(matrix)
        return dataclasses.replace(described, statistics=np.append(described.statistics, np.float32([7, -7])))

    def upgrade():
        monkeypatch.setattr(model, "FORMAT_VERSION", model.FORMAT_VERSION + 1)
        monkeypatch.setattr(descriptor, "VERSION", descriptor.VERSION + 1)
        monkeypatch.setattr(descriptor, "describe", describe_more)

    return upgrade


@pytest.mark.parametrize("name", ["default", "paper"])
def test_an_older_model_answers_as_it_did(next_release, name):
    matrices = [as_matrix(A) for A in (systems.poisson(12), systems.convection(12))]

    def outputs():
        return model.Model(precondor_models.FOLDER / name).run([descriptor.describe(each) for each in matrices])

    before = outputs()
    next_release()
    assert np.array_equal(outputs(), before)


def test_a_model_of_the_current_version_must_take_every_number(next_release, tmp_path):
    next_release()
    with pytest.raises(precondor.InputError, match="numbers"):
        model.Model(folder_with(tmp_path, descriptor_version=descriptor.VERSION))


@pytest.mark.parametrize(("key", "newest"), NEWEST.items())
def test_a_newer_model_asks_for_an_upgrade(tmp_path, key, newest):
    with pytest.raises(precondor.InputError, match=f"{key} is {newest + 1}, .* up to {newest}; upgrade Precondor"):
        precondor.recommend(systems.poisson(5), model=folder_with(tmp_path, **{key: newest + 1}))


@pytest.mark.parametrize("key", NEWEST)
@pytest.mark.parametrize("version", [0, 1.5, "1", True, None])
def test_a_version_that_never_existed_is_refused(tmp_path, key, version):
    with pytest.raises(precondor.InputError, match=f"{key} is {version!r}, not a whole number"):
        precondor.recommend(systems.poisson(5), model=folder_with(tmp_path, **{key: version}))
