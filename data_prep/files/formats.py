"""The formats that are read, and what to say of a file that is in none of them."""

import re
from pathlib import Path
from typing import Literal

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
Format = Literal[
    "text",
    "json",
    "jsonl",
    "csv",
    "tsv",
    "parquet",
    "arrow",
    "xlsx",
    "html",
    "srt",
    "vtt",
    "docx",
    "epub",
    "pdf",
]
RECORD_FORMATS = ("json", "jsonl", "csv", "tsv", "parquet", "arrow", "xlsx")
BINARY_FORMATS = ("parquet", "arrow", "xlsx", "docx", "epub", "pdf")
DOCUMENT_EXTENSIONS = {
    **dict.fromkeys([".html", ".htm", ".xhtml"], "html"),
    **{f".{name}": name for name in ("srt", "vtt", "docx", "epub", "pdf")},
}
WORKBOOK_EXTENSIONS = dict.fromkeys([".xlsx", ".xlsm"], "xlsx")
ARROW_EXTENSIONS = dict.fromkeys([".arrow", ".feather"], "arrow")
PLAIN_EXTENSIONS = {
    **dict.fromkeys([".txt", ".text", ".md", ".rst", ".tokens", ".raw", ""], "text"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **{f".{name}": name for name in ("json", "csv", "tsv", "parquet")},
}
EXTENSIONS = PLAIN_EXTENSIONS | WORKBOOK_EXTENSIONS | DOCUMENT_EXTENSIONS | ARROW_EXTENSIONS

# These formats decode as text, but most of that is not their words. Each has its extensions, a
# pattern for how it begins, and what the user can do instead.
_WRAPPED = {
    "a mailbox (mbox)": (".mbox .mbx", r"From \S+ .*\d:\d\d.*\r?\n[\w-]+:", "save its letters"),
    "an e-mail": (".eml .emlx", None, "save it"),
    "a Jupyter notebook": (".ipynb", None, "export it"),
    "a web archive (WARC)": (".warc .wet", r"WARC/\d\.\d+\r?\n", "save its pages"),
    "a web archive (MHTML)": (".mht .mhtml", None, "save the page"),
    "a Rich Text document": (".rtf", r"\{\\rtf\d", "save it"),
    "a PostScript file": (".ps .eps", "%!PS", "convert it"),
    "a FictionBook": (".fb2", None, "convert it"),
    "a flat OpenDocument file": (".fodt .fods", None, "save it"),
    "a file of SubStation or TTML subtitles": (".ass .ssa .ttml", None, "convert it"),
}

_NOT_READ = {
    ".xls .xlsb .ods .numbers": "a kind of workbook that is not read: save it as .xlsx or .csv",
    ".doc .odt .pages .wpd": "a kind of document that is not read: save it as .docx or .txt",
    ".ppt .pptx .odp": "a presentation, which is not read: save it as .pdf",
    ".mobi .azw .azw3 .djvu": "a kind of book that is not read: convert it to .epub or .txt",
    ".png .jpg .jpeg .gif .bmp .tif .tiff .webp .heic": "an image: turn it into text with OCR",
    ".mp3 .wav .flac .ogg .m4a .mp4 .mkv .mov .avi .webm": "a recording: give its transcript",
    ".7z .rar .lz4": "packed in a way that is not read: unpack it, and name what it holds",
    ".db .sqlite .sqlite3 .mdb .accdb": "a database, which is not read: export a table as .csv",
    ".orc .avro .pkl .pickle .npy .npz .h5 .rds .rdata .sav .dta": (
        "a kind of data file that is not read: save it as .parquet or .csv"
    ),
}
_SIGNATURES = {
    b"%PDF-": "a PDF file: read it with --format pdf",
    b"PAR1": "a Parquet file: read it with --format parquet",
    b"ARROW1": "an Arrow file: read it with --format arrow",
    b"\xff\xff\xff\xff": "binary data: if it is an Arrow stream, read it with --format arrow",
    b"PK\3\4": "a zip file: end its name in .zip, or give --format xlsx, docx or epub",
    b"\x1f\x8b": "compressed with gzip: end its name in .gz, or decompress it",
    b"\xfd7zXZ": "compressed with xz: end its name in .xz, or decompress it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard: end its name in .zst, or decompress it",
    b"\xd0\xcf\x11\xe0": "an old or locked Office file: save it as .docx or .xlsx, unlocked",
    b"\x89PNG": "an image: turn it into text with OCR",
    b"\xff\xd8\xff": "an image: turn it into text with OCR",
}


def extension(path: Path) -> str:
    """Return a file's extension in lower case, passing over that of any compression."""
    if path.suffix.lower() in COMPRESSIONS:
        path = path.with_suffix("")
    return path.suffix.lower()


def is_arrow_or_zstandard(path: Path) -> bool:
    return extension(path) in ARROW_EXTENSIONS or path.suffix.lower() == ".zst"


def describe_wrapped_text(path: Path, start: str) -> str | None:
    """Say what a file is and what to do about it, if it decodes but is not plain text."""
    for what, (names, opening, action) in _WRAPPED.items():
        if extension(path) in names.split() or (opening and re.match(opening, start)):
            return f"{what}, which is not read: {action} as plain text"
    if start.startswith("%PDF-"):
        return _SIGNATURES[b"%PDF-"]
    # Many a .doc or .xls file from a web site is a page inside.
    return describe_binary(path, b"") if extension(path) in (".doc", ".xls") else None


def describe_binary(path: Path, start: bytes) -> str | None:
    """Say what a file that did not decode is and what to do, if its name or first bytes tell."""
    by_name = (what for names, what in _NOT_READ.items() if extension(path) in names.split())
    by_start = (what for signature, what in _SIGNATURES.items() if start.startswith(signature))
    return next(by_name, None) or next(by_start, None)
