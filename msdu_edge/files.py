"""Writing files so that a kill or a full disk never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msdu_edge.errors import InputError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which replaces it only if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        os.replace(draft, path)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror}): choose a writable place with free space"
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_file(path: Path, data: bytes, durable: bool = True) -> None:
    """Write all of `data` or nothing. A `durable` file also survives a power cut."""
    with staged(path) as draft, draft.open("wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def read_file(path: Path) -> bytes:
    """Read a whole file, with an error that names it."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check the path") from error


def read_text(path: Path) -> str:
    """Read UTF-8 text, with or without a byte-order mark, and with any line ending."""
    try:
        return "\n".join(read_file(path).decode("utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it again as UTF-8") from error
