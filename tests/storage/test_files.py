import dataclasses
import inspect
import json
import os
import pickle

import jax
import numpy as np
import pytest
import safetensors.numpy

import jshort
from jshort import kernels, solvers
from jshort.storage import files, records
from tests.storage.examples import assert_identical

KERNEL = kernels.RBF(np.array([1.0, 2.0, 3.0]))


@pytest.fixture
def saved(path):
    jshort.save(path, KERNEL)
    return path.read_bytes()


def write(path, structure, version="1"):
    """A file with a true checksum, whatever it holds."""
    text = json.dumps(structure)
    header = {"jshort": version, "structure": text, "sha256": files._digest(text, {})}
    safetensors.numpy.save_file({}, path, header)


def test_every_truncation_is_refused(path, saved):
    for length in range(len(saved)):
        path.write_bytes(saved[:length])
        with pytest.raises(ValueError, match="damaged"):
            jshort.load(path)


def test_a_flipped_bit_in_any_byte_is_refused(path, saved):
    for position in range(len(saved)):
        damaged = bytearray(saved)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|not a jshort model|newer jshort"):
            jshort.load(path)


@pytest.mark.parametrize(
    "contents",
    [b"a,b\n1,2\n", pickle.dumps([1.0]), safetensors.numpy.save({"weights": np.ones(3)})],
    ids=["csv", "pickle", "safetensors"],
)
def test_a_foreign_file_is_refused(contents, path):
    path.write_bytes(contents)
    with pytest.raises(ValueError, match="not a jshort model"):
        jshort.load(path)


def test_a_newer_format_is_refused(path):
    write(path, None, version=str(files.FORMAT + 1))
    with pytest.raises(ValueError, match=r"newer jshort.*Upgrade"):
        jshort.load(path)


@pytest.mark.parametrize(
    "structure",
    [
        *({"class": name, "fields": {}} for name in ("Problem", "Encoder", "pathlib.Path", "np")),
        {"class": "Sum", "fields": {"left": {"class": "dict", "fields": {}}}},
        {"class": "RBF", "fields": {"novelty": 1}},
        {"class": "RBF", "fields": []},
        {"array": "absent"},
        {"novelty": 1},
    ],
)
def test_nothing_unlisted_is_built(structure, path):
    write(path, structure)
    with pytest.raises(ValueError, match=r"[Uu]pgrade jshort"):
        jshort.load(path)


@pytest.mark.parametrize("name", records.RECORDS)
def test_every_record_is_of_one_of_our_classes_and_has_all_of_its_arguments(name):
    cls = records.class_of(name)
    assert records.name_of(cls) == name and cls.__module__.startswith("jshort.")
    assert inspect.signature(cls).parameters.keys() <= set(records.fields_of(name).values())


def test_a_class_and_its_field_can_be_renamed(path, saved, monkeypatch):
    renamed = dataclasses.make_dataclass("Gaussian", ["width"])
    monkeypatch.setattr(kernels, "Gaussian", renamed, raising=False)
    monkeypatch.setitem(records.RECORDS, "RBF", ("kernels.Gaussian", "lengthscale=width"))
    loaded = jshort.load(path)
    assert_identical(loaded.width, KERNEL.lengthscale)
    jshort.save(path, loaded)
    assert jshort.load(path).width.shape == (3,) and b"width" not in path.read_bytes()


@pytest.mark.parametrize(
    "value", [print, type("RBF", (kernels.RBF,), {})(1.0), np.array([b"bytes"])]
)
def test_what_could_not_be_read_is_not_saved(value, path, saved):
    with pytest.raises(ValueError, match="cannot save"):
        jshort.save(path, value)
    assert path.read_bytes() == saved and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_alone(failure, path, saved, monkeypatch):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        jshort.save(path, kernels.Linear())
    assert path.read_bytes() == saved and list(path.parent.iterdir()) == [path]


def test_wrong_paths_are_explained(path):
    with pytest.raises(FileNotFoundError, match="no file"):
        jshort.load(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        jshort.save(path / "inner", KERNEL)
    with pytest.raises(FileExistsError, match="not an ordinary file"):
        jshort.save(path.parent, KERNEL)
    with pytest.raises(ValueError, match="path comes first"):
        jshort.save(KERNEL, str(path))


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_again_keeps_links_and_permissions(path, saved):
    link = path.with_name("long" * 60)
    path.rename(link)
    path.symlink_to(link)
    link.chmod(0o600)
    jshort.save(path, kernels.Linear())
    assert path.is_symlink() and link.stat().st_mode & 0o777 == 0o600
    assert isinstance(jshort.load(link), kernels.Linear)


def test_any_layout_of_an_array_survives(reloaded):
    matrix = np.arange(6.0).reshape(2, 3)
    for array in (matrix.T, matrix[::-1, ::2], matrix[:0], matrix.astype(">f8"), np.array(2.0)):
        assert_identical(reloaded(array), array.astype(float))


def test_a_random_key_survives(reloaded):
    assert reloaded(solvers.Nystrom(5, jax.random.key(3))).key == jax.random.key(3)


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_a_draft_is_private_and_a_read_only_file_is_left_alone(path, saved):
    path.chmod(0o640)
    with files.replacing(path) as draft:
        draft.write_bytes(saved)
        assert draft.stat().st_mode & 0o777 & ~0o640 == 0
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="it is read-only"):
        jshort.save(path, kernels.Linear())
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    "make",
    [lambda: ["x" * 1100] * 100_000, lambda: np.ones(3, jax.numpy.float8_e4m3fn)],
    ids=["long labels", "float8"],
)
def test_whatever_could_not_be_loaded_is_not_saved(make, path, saved):
    with pytest.raises(ValueError, match="cannot save"):
        jshort.save(path, make())
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    "structure",
    [
        {"items": ["a", "b"], "dtype": "<U100000000"},
        {"items": [1], "dtype": "(100000000,)f8"},
        {"class": "RBF", "fields": {"lengthscale": "wide"}},
        {"class": "Sum", "fields": {"left": 1, "right": 2}},
        {"class": "Union", "fields": {"terms": 5}},
        {"datetime": 5},
    ],
)
def test_a_field_of_the_wrong_type_or_size_is_refused(structure, path):
    write(path, structure)
    with pytest.raises(ValueError, match=r"cannot read|padding|cannot be of the type"):
        jshort.load(path)
