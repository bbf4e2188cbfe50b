"""Unpacking a zip or tar archive, within limits."""

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from data_prep.errors import UserError

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_FILES = 100_000
_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_DAMAGE = (EOFError, ValueError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TAR_ENDINGS)) and path.is_file()


def unpack(archive: Path, folder: Path) -> list[str]:
    """Makes only plain files, and only inside `folder`. Returns the links that it left out."""
    kind, unpacker = ("zip", _unzip) if archive.suffix.lower() == ".zip" else ("tar", _untar)
    folder.mkdir()
    try:
        files, links = unpacker(archive, folder)
    except (RuntimeError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        cause = "it needs a password" if "password" in str(error) else str(error)
        raise UserError(
            f"{archive} cannot be unpacked ({cause}): unpack it yourself, and name the folder"
        ) from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # gzip's and bzip2's own have none
            raise
        raise UserError(
            f"{archive} is not a whole {kind} archive: copy or download it again"
        ) from None
    if sum(path.is_file() for path in folder.rglob("*")) < files:
        raise UserError(f"{archive} holds several files under one name: unpack it and rename them")
    return links


def check_unpacked_size(path: Path, content: IO[bytes]) -> None:
    """For a document that is a zip archive inside."""
    with zipfile.ZipFile(content) as opened:
        sizes = [member.file_size for member in opened.infolist()]
    _check_limits(path, sum(sizes), len(sizes), "save it as plain text or CSV")


def _unzip(archive: Path, folder: Path) -> tuple[int, list[str]]:
    """`zipfile` makes no links, keeps every name inside `folder`, and trusts no stated size."""
    with zipfile.ZipFile(archive) as opened:
        members = [member for member in opened.infolist() if not member.is_dir()]
        _check_limits(archive, sum(member.file_size for member in members), len(members))
        opened.extractall(folder, members)
    return len(members), []


def _untar(archive: Path, folder: Path) -> tuple[int, list[str]]:
    """`extractall` would make links and devices, and give files their stored permissions."""
    size, files, links = 0, 0, []
    with tarfile.open(archive) as opened:
        for count, member in enumerate(opened, 1):
            size += member.size
            _check_limits(archive, size, count)
            if member.isfile() and (content := opened.extractfile(member)):
                parts = re.split(r"[\\/]", member.name.replace(":", "_"))
                target = folder.joinpath(*(part for part in parts if part != ".."))
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as out:
                    shutil.copyfileobj(content, out)
                files += 1
            elif not member.isdir():
                links.append(member.name)
        # `tarfile` takes a damaged or missing header for the archive's end.
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError
        opened.fileobj.read(1 << 24)  # past the padding, to where a checksum is checked
    return files, links


def _check_limits(
    path: Path, size: int, files: int, way_out: str = "unpack it yourself, and name the folder"
) -> None:
    if size > MAX_UNPACKED_BYTES or files > MAX_FILES:
        raise UserError(
            f"{path} unpacks to at least {size:,} bytes in {files:,} file(s), and the limit is "
            f"{MAX_UNPACKED_BYTES:,} bytes in {MAX_FILES:,}: {way_out}"
        )
