"""Unpacking a zip or tar archive, within limits."""

import contextlib
import errno
import lzma
import re
import shutil
import stat
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from data_prep.errors import UserError, listed
from data_prep.files.decoding import CHUNK_BYTES, OPENERS
from data_prep.rules import Rules

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_FILES = 100_000
_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_HAS_UTF_8_NAME = 0x800  # a flag of a zip archive's member
_UNICODE_NAME = 0x7075  # an extra field of one
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # as `tarfile` leaves one in a name
_DAMAGE = (EOFError, ValueError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


class _Unpacked(NamedTuple):
    files: int
    links: list[str]  # the names of the links and devices, which were left out
    garbled_names: int


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TAR_ENDINGS)) and path.is_file()


def unpack(archive: Path, folder: Path, rules: Rules) -> list[str]:
    """Unpack an archive into plain files inside `folder`, and return remarks on what was odd."""
    kind = "zip" if archive.suffix.lower() == ".zip" else "tar"
    unpacker = _unzip if kind == "zip" else _untar
    folder.mkdir()
    try:
        files, links, garbled = unpacker(archive, folder, rules)
    except (RuntimeError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        cause = "it needs a password" if "password" in str(error) else str(error)
        raise UserError(
            f"{archive} cannot be unpacked ({cause}): unpack it yourself, and name the folder"
        ) from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
            raise UserError(
                f"{archive} holds a name that is too long: unpack it yourself, and name the folder"
            ) from None
        # gzip's and bzip2's own errors have no number, and a damaged offset is an invalid argument.
        if isinstance(error, OSError) and error.errno not in (None, 0, errno.EINVAL):
            raise
        raise UserError(
            f"{archive} is not a whole {kind} archive: copy or download it again"
        ) from None
    if sum(path.is_file() for path in folder.rglob("*")) < files:
        raise UserError(f"{archive} holds several files under one name: unpack it and rename them")
    remarks = []
    if links:
        remarks.append(f"Left out of {archive}, as links or devices: {listed(links)}")
    if garbled:
        remarks.append(
            f"{garbled:,} name(s) in {archive} are not in UTF-8, and may look garbled here; "
            "that does not touch the text"
        )
    return remarks


def name_in_zip(member: zipfile.ZipInfo) -> str:
    """A member's name, as readable as it can be made."""
    return (_stated_name(member) or member.filename).replace("\\", "/")


def check_unpacked_size(path: Path, content: IO[bytes]) -> None:
    """Refuse a document that is a zip archive inside, if it would unpack to too much."""
    with zipfile.ZipFile(content) as opened:
        sizes = [member.file_size for member in opened.infolist()]
    _check_limits(path, sum(sizes), len(sizes), "save it as plain text or CSV")


def _stated_name(member: zipfile.ZipInfo) -> str | None:
    """Return a member's name, or None if the archive does not say how that is encoded.

    Such a name is in the code page of whichever computer packed it.
    """
    if member.flag_bits & _HAS_UTF_8_NAME:
        return member.filename
    name = member.orig_filename.encode("cp437")
    extra = member.extra
    while len(extra) >= 4:
        field, size = struct.unpack("<HH", extra[:4])
        if field == _UNICODE_NAME:
            name = extra[9 : 4 + size]  # past a version and a checksum
        extra = extra[4 + size :]
    try:
        return name.decode()  # macOS and Linux write UTF-8 without the flag
    except UnicodeError:
        return None


def _unzip(archive: Path, folder: Path, rules: Rules) -> _Unpacked:
    """Unpack a zip archive.

    `zipfile` makes no links, keeps every name inside `folder`, and trusts no stated size.
    """
    files, links = [], []
    garbled = 0
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            if rules.decodes_archive_names:
                if _stated_name(member) is None:
                    garbled += 1
                member.filename = name_in_zip(member)
            if rules.decodes_archive_names and stat.S_ISLNK(member.external_attr >> 16):
                links.append(member.filename)
            elif not member.is_dir():
                files.append(member)
        _check_limits(archive, sum(member.file_size for member in files), len(files))
        opened.extractall(folder, files)
    return _Unpacked(len(files), links, garbled)


def _untar(archive: Path, folder: Path, rules: Rules) -> _Unpacked:
    """Unpack a tar archive, one member at a time.

    `extractall` would make links and devices, and give files their stored permissions.
    """
    size = files = garbled = 0
    links = []
    with _seekable(archive, folder.parent) as file, tarfile.open(fileobj=file) as opened:
        for count, member in enumerate(opened, 1):
            size += member.size
            _check_limits(archive, size, count)
            name = member.name
            if rules.decodes_archive_names and _UNDECODED_BYTE.search(name):
                name = name.encode(errors="surrogateescape").decode("cp437")  # as zipfile does
                garbled += 1
            if member.isfile() and (content := opened.extractfile(member)):
                parts = re.split(r"[\\/]", name.replace(":", "_"))
                target = folder.joinpath(*(part for part in parts if part != ".."))
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as out:
                    shutil.copyfileobj(content, out)
                files += 1
            elif not member.isdir():
                links.append(name)
        # `tarfile` takes a damaged or missing header for the archive's end.
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError
        opened.fileobj.read(1 << 24)  # past the padding, to where a checksum is checked
    return _Unpacked(files, links, garbled)


@contextlib.contextmanager
def _seekable(archive: Path, scratch: Path) -> Iterator[IO[bytes]]:
    """Open an archive for `tarfile`, which knows every compression but Zstandard."""
    if archive.suffix.lower() != ".zst":
        with archive.open("rb") as file:
            yield file
        return
    with OPENERS[".zst"](archive, "rb") as packed, tempfile.TemporaryFile(dir=scratch) as copy:
        while chunk := packed.read(CHUNK_BYTES):
            copy.write(chunk)
            _check_limits(archive, copy.tell(), 1)
        copy.seek(0)
        yield copy


def _check_limits(
    path: Path, size: int, files: int, way_out: str = "unpack it yourself, and name the folder"
) -> None:
    if size > MAX_UNPACKED_BYTES or files > MAX_FILES:
        raise UserError(
            f"{path} unpacks to at least {size:,} bytes in {files:,} file(s), and the limit is "
            f"{MAX_UNPACKED_BYTES:,} bytes in {MAX_FILES:,}: {way_out}"
        )
