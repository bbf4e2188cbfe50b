"""Unpacking a zip archive, within limits."""

import lzma
import zipfile
import zlib
from pathlib import Path

from data_prep.errors import UserError

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_FILES = 100_000


def unpack(archive: Path, folder: Path) -> None:
    """`zipfile` makes no links, keeps every name inside `folder`, and trusts no stated size."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [member for member in opened.infolist() if not member.is_dir()]
            size = sum(member.file_size for member in members)
            if size > MAX_UNPACKED_BYTES or len(members) > MAX_FILES:
                raise UserError(
                    f"{archive} unpacks to {size:,} bytes in {len(members):,} file(s), and the "
                    f"limit is {MAX_UNPACKED_BYTES:,} bytes in {MAX_FILES:,}: unpack it yourself, "
                    "and name the folder"
                )
            folder.mkdir()
            opened.extractall(folder, members)
    except (RuntimeError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        cause = "it needs a password" if "password" in str(error) else str(error)
        raise UserError(
            f"{archive} cannot be unpacked ({cause}): unpack it yourself, and name the folder"
        ) from None
    except (EOFError, ValueError, lzma.LZMAError, zipfile.BadZipFile, zlib.error):
        raise UserError(
            f"{archive} is not a whole zip archive: copy or download it again"
        ) from None
    if sum(path.is_file() for path in folder.rglob("*")) < len(members):
        raise UserError(f"{archive} holds several files under one name: unpack it and rename them")
