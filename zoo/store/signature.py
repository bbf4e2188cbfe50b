"""A mark inside each plot and page that we write, by which we know that it may be replaced."""

import hashlib
import zlib
from pathlib import Path

_MARK = b"keras-lm-zoo sha256:"
_LARGEST = 1 << 28  # no plot or page of ours comes near it, so a larger file need not be read
_PNG = b"\x89PNG"
_PNG_END = 12  # the length of a PNG's last chunk


def signed(data: bytes) -> bytes:
    """A PNG, PDF, SVG or HTML file with its own digest added where no viewer shows it."""
    mark = _MARK + hashlib.sha256(data).hexdigest().encode()
    if data.startswith(_PNG):
        chunk = b"tEXtComment\0" + mark
        chunk = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        return data[:-_PNG_END] + chunk + data[-_PNG_END:]
    if data.startswith(b"%PDF"):
        return data + b"% " + mark + b"\n"
    return data + b"<!-- " + mark + b" -->\n"


def is_signed(path: Path) -> bool:
    """Whether we wrote this plot or page, and nobody has edited it since."""
    if not path.is_file() or path.stat().st_size > _LARGEST:
        return False
    content = path.read_bytes()
    # Cut out the place where a mark would be: signing the rest must give the file back.
    mark_length = len(signed(content)) - len(content)
    end = len(content) - (_PNG_END if content.startswith(_PNG) else 0)
    unsigned = content[: end - mark_length] + content[end:]
    return signed(unsigned) == content
