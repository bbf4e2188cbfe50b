"""The formats that are read, and what to say of a file that is in none of them."""

from pathlib import Path
from typing import Literal

COMPRESSIONS = (".gz", ".bz2", ".xz")
Format = Literal[
    "text",
    "json",
    "jsonl",
    "csv",
    "tsv",
    "parquet",
    "xlsx",
    "html",
    "srt",
    "vtt",
    "docx",
    "epub",
    "pdf",
]
RECORD_FORMATS = ("json", "jsonl", "csv", "tsv", "parquet", "xlsx")
BINARY_FORMATS = ("parquet", "xlsx", "docx", "epub", "pdf")
DOCUMENT_EXTENSIONS = {
    **dict.fromkeys([".html", ".htm", ".xhtml"], "html"),
    **{f".{name}": name for name in ("srt", "vtt", "docx", "epub", "pdf")},
}
WORKBOOK_EXTENSIONS = dict.fromkeys([".xlsx", ".xlsm"], "xlsx")
PLAIN_EXTENSIONS = {
    **dict.fromkeys([".txt", ".text", ".md", ".rst", ".tokens", ".raw", ""], "text"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **{f".{name}": name for name in ("json", "csv", "tsv", "parquet")},
}
EXTENSIONS = PLAIN_EXTENSIONS | WORKBOOK_EXTENSIONS | DOCUMENT_EXTENSIONS

_NOT_READ = {
    ".xls .xlsb .ods .numbers": "a kind of workbook that is not read: save it as .xlsx or .csv",
    ".doc .odt .pages .wpd": "a kind of document that is not read: save it as .docx or .txt",
    ".ppt .pptx .odp": "a presentation, which is not read: save it as .pdf",
    ".mobi .azw .azw3 .djvu": "a kind of book that is not read: convert it to .epub or .txt",
    ".png .jpg .jpeg .gif .bmp .tif .tiff .webp .heic": "an image: turn it into text with OCR",
    ".mp3 .wav .flac .ogg .m4a .mp4 .mkv .mov .avi .webm": "a recording: give its transcript",
    ".7z .rar .zst .lz4": "packed in a way that is not read: unpack it, and name what it holds",
    ".db .sqlite .sqlite3 .mdb .accdb": "a database, which is not read: export a table as .csv",
    ".arrow .feather .orc .avro .pkl .pickle .npy .npz .h5 .rds .rdata .sav .dta": (
        "a kind of data file that is not read: save it as .parquet or .csv"
    ),
}
_SIGNATURES = {
    b"%PDF-": "a PDF file: read it with --format pdf",
    b"PAR1": "a Parquet file: read it with --format parquet",
    b"PK\3\4": "a zip file: end its name in .zip, or give --format xlsx, docx or epub",
    b"\x1f\x8b": "compressed with gzip: end its name in .gz, or decompress it",
    b"\xfd7zXZ": "compressed with xz: end its name in .xz, or decompress it",
    b"\xd0\xcf\x11\xe0": "an old or locked Office file: save it as .docx or .xlsx, unlocked",
    b"\x89PNG": "an image: turn it into text with OCR",
    b"\xff\xd8\xff": "an image: turn it into text with OCR",
}


def extension(path: Path) -> str:
    """The extension under any compression's, in lower case."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def what_instead(path: Path, start: bytes) -> str | None:
    """What a file that did not decode is, and the way out, if its name or first bytes tell."""
    by_name = (what for names, what in _NOT_READ.items() if extension(path) in names.split())
    by_start = (what for signature, what in _SIGNATURES.items() if start.startswith(signature))
    return next(by_name, None) or next(by_start, None)
