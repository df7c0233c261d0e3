import pytest

import jshort


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jshort"


@pytest.fixture
def reloaded(path):
    def through_a_file(model, like=None):
        jshort.save(path, model)
        loaded = jshort.load(path, like)
        if hasattr(model, "fit"):
            assert vars(loaded).keys() == vars(model).keys()
        return loaded

    return through_a_file
