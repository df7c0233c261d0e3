"""`save` and `load`: a safetensors file of arrays, with the structure as JSON in its header."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jshort.storage.codec import decode, encode

FORMAT = 1


def save(path: str | os.PathLike, model: Any) -> None:
    """Write a `Model`, `Statistics`, a kernel or a fitted estimator. No code is stored.

    The file appears whole or not at all, so a failure leaves an earlier one as it was.
    """
    import safetensors.numpy

    if not isinstance(path, str | os.PathLike):
        raise ValueError(
            f"the path comes first, as in save(path, model); got a {type(path).__name__}"
        )
    arrays: dict[str, np.ndarray] = {}
    structure = json.dumps(encode(model, arrays))
    header = {"jshort": str(FORMAT), "structure": structure, "sha256": _digest(structure, arrays)}
    with replacing(Path(path)) as draft:
        try:
            draft.write_bytes(safetensors.numpy.save(arrays, header))
            _contents(draft)
        except (safetensors.SafetensorError, TypeError, AttributeError) as error:
            raise ValueError(
                f"cannot save this model in a form that could be loaded ({error})"
            ) from None


def load(path: str | os.PathLike, like: Any = None) -> Any:
    """Read what `save` wrote. It predicts exactly as before, in the precision it was saved in.

    Args:
        path: The file.
        like: If the kernel has a `FeatureMap`, a kernel or model built with the same code. Its
            weights are replaced by the saved ones.
    """
    import safetensors

    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file at {path}")
    try:
        header, arrays = _contents(path)
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged, or is not a jshort model ({error})") from None
    if not header.get("jshort", "").isdecimal() or int(header["jshort"]) < 1:
        raise ValueError(f"{path} is not a jshort model")
    if int(header["jshort"]) > FORMAT:
        raise ValueError(
            f"{path} was saved by a newer jshort, in format {header['jshort']}; this one reads up "
            f"to format {FORMAT}. Upgrade jshort"
        )
    if header.get("sha256") != _digest(header.get("structure", ""), arrays):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    try:
        return decode(json.loads(header["structure"]), arrays, like)
    except (
        TypeError,
        KeyError,
        AttributeError,
        RecursionError,
        OverflowError,
        json.JSONDecodeError,
    ) as error:
        raise ValueError(
            f"{path} has a structure that this jshort cannot read ({error}). If a newer one saved "
            "it, upgrade jshort"
        ) from error


def _contents(path: str | os.PathLike) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    import safetensors

    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
        return file.metadata() or {}, {name: file.get_tensor(name) for name in names}


def check_writable(path: Path) -> None:
    """Raise unless `replacing` may write to `path`."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise FileExistsError(f"cannot write {path}: it exists, and is not an ordinary file")
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot write {path}: its folder is not writable")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path`, which takes its place only once it is complete and on disk."""
    check_writable(path)
    target = path.resolve()
    draft = target.with_name(f".jshort-{uuid.uuid4().hex}")
    try:
        # The file that it replaces may be private.
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _digest(structure: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(structure.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
