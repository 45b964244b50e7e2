"""A model folder of a version that this Precondor does not know is refused."""

import json
import shutil

import pytest

import precondor
import precondor_models
from precondor.advisor import descriptor, model
from tests import systems

NEWEST = {"format_version": model.FORMAT_VERSION, "descriptor_version": descriptor.VERSION}


def folder_with(tmp_path, name="default", **changes):
    folder = shutil.copytree(precondor_models.FOLDER / name, tmp_path / name)
    path = folder / model.SETTINGS
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder


@pytest.mark.parametrize(("key", "newest"), NEWEST.items())
def test_a_newer_model_asks_for_an_upgrade(tmp_path, key, newest):
    with pytest.raises(precondor.InputError, match=f"{key} is {newest + 1}, .* up to {newest}; upgrade Precondor"):
        precondor.recommend(systems.poisson(5), model=folder_with(tmp_path, **{key: newest + 1}))


@pytest.mark.parametrize("key", NEWEST)
@pytest.mark.parametrize("version", [0, 1.5, "1", True, None])
def test_a_version_that_never_existed_is_refused(tmp_path, key, version):
    with pytest.raises(precondor.InputError, match=f"{key} is {version!r}, not a whole number"):
        precondor.recommend(systems.poisson(5), model=folder_with(tmp_path, **{key: version}))
