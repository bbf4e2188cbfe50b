"""A mark inside each plot and page that we write, by which we know that it may be replaced."""

import hashlib
import zlib
from pathlib import Path

_MARK = b"keras-lm-zoo sha256:"
_LARGEST = 1 << 28  # no plot or page of ours comes near it, so a larger file need not be read
_PNG, _PNG_END = b"\x89PNG", 12  # the last chunk's length


def signed(data: bytes) -> bytes:
    """A PNG, PDF, SVG or HTML file with its own digest added where no viewer shows it."""
    mark = _MARK + hashlib.sha256(data).hexdigest().encode()
    if data.startswith(_PNG):
        chunk = b"tEXtComment\0" + mark
        chunk = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        return data[:-_PNG_END] + chunk + data[-_PNG_END:]
    return data + (b"%% %b\n" if data.startswith(b"%PDF") else b"<!-- %b -->\n") % mark


def is_signed(path: Path) -> bool:
    """Whether we wrote this plot or page, and nobody has edited it since."""
    if not path.is_file() or path.stat().st_size > _LARGEST:
        return False
    content = path.read_bytes()
    end = len(content) - (_PNG_END if content.startswith(_PNG) else 0)
    start = end - (len(signed(content)) - len(content))
    return signed(content[:start] + content[end:]) == content
