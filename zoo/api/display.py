"""What a notebook shows when it is the last value of a cell."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path

from zoo.store.files import write_output


@dataclass(frozen=True)
class _Shown:
    _content: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """It replaces only a file that zoo wrote."""
        write_output(Path(path), self._content)


class Plot(_Shown):
    def _repr_png_(self) -> bytes:
        return self._content


class Page(_Shown):
    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        page, style = html.escape(self._content.decode()), "width:100%;height:700px;border:0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'
