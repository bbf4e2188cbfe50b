"""What each version of the rules for reading changed. A run resumes by those it began with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """Each switch is on from the version that brought it."""

    version: int

    @property
    def marker_ends_any_document(self) -> bool:
        return self.version >= 2

    @property
    def skips_readmes_and_exports(self) -> bool:
        return self.version >= 2

    @property
    def reads_whole_json(self) -> bool:
        """Before, a .json file was JSON Lines."""
        return self.version >= 2

    @property
    def passes_over_labels(self) -> bool:
        """In choosing the text's column. Before, it passed over nested fields."""
        return self.version >= 2

    @property
    def checks_table_shape(self) -> bool:
        """Tells short and empty rows, lone quotes, an unnamed index and chance separators."""
        return self.version >= 2

    @property
    def holds_out_before_cutting(self) -> bool:
        """Before, `max_bytes` shortened the text that validation text was taken from."""
        return self.version >= 2

    @property
    def reads_documents(self) -> bool:
        """Before, markup was text, and a folder yielded no page, document or workbook."""
        return self.version >= 3

    @property
    def drops_boilerplate(self) -> bool:
        return self.version >= 3

    @property
    def judges_headers(self) -> bool:
        """Before, the first row was always the header, and its repeats were records."""
        return self.version >= 3

    @property
    def reads_chats(self) -> bool:
        """Finds an export's messages, and keeps the fields of each turn together."""
        return self.version >= 3

    @property
    def keeps_copies_apart(self) -> bool:
        """Before, documents were held out by their place, and a list was one stream."""
        return self.version >= 3

    @property
    def keeps_records_whole(self) -> bool:
        """Before, the passages that copied held-out text were cut out of training records."""
        return self.version >= 4

    @property
    def reads_every_word(self) -> bool:
        """Before, documents had other readers, and a workbook's escapes were undone twice."""
        return self.version >= 4

    @property
    def knows_more_formats(self) -> bool:
        """Reads Arrow and Zstandard, and refuses mailboxes and the like, which were text before."""
        return self.version >= 4

    @property
    def unpacks_as_packed(self) -> bool:
        """Before, names in archives were not decoded, and a link in a zip archive was text."""
        return self.version >= 4

    @property
    def weighs_columns(self) -> bool:
        """Takes a column unasked only if it has most of the words, and knows more kinds of chat."""
        return self.version >= 4
