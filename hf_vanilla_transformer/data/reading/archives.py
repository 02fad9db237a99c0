"""The files inside a zip or a tar archive. They are read in place, and never unpacked to the disk."""

import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

from ...errors import UserError

TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)
NOTES = (".", "_", "readme", "license")  # Such as Tatoeba's `_about.txt`, and the leftovers of macOS.


@dataclass(frozen=True)
class Member:
    archive: str
    name: str

    def __str__(self) -> str:
        return f"{self.name} in {self.archive}"


def is_archive(path: str | os.PathLike) -> bool:
    return os.fspath(path).lower().endswith((".zip", *TAR_ENDINGS))


def data_members(path: str) -> list[Member]:
    with _open_archive(path) as archive:
        if isinstance(archive, zipfile.ZipFile):
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
        else:
            names = [member.name for member in archive if member.isfile()]
    data = [name for name in names if not PurePosixPath(name).name.lower().startswith(NOTES)]
    return [Member(path, name) for name in dict.fromkeys(data or names)]


@contextmanager
def open_member(member: Member) -> Iterator[IO[bytes]]:
    with _open_archive(member.archive) as archive:
        if isinstance(archive, zipfile.ZipFile) and archive.getinfo(member.name).flag_bits & 1:
            raise UserError(f"{member.archive} has a password. Unpack it and name the file inside.")
        binary = archive.open(member.name) if isinstance(archive, zipfile.ZipFile) else archive.extractfile(member.name)
        assert binary is not None
        with binary:
            yield binary


def _open_archive(path: str) -> zipfile.ZipFile | tarfile.TarFile:
    return (zipfile.ZipFile if path.lower().endswith(".zip") else tarfile.open)(os.path.expanduser(path))
