"""What each version of the rules for reading changed. A run resumes under its own version."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """The switches of one version of the rules. Each is on from the version that brought it."""

    version: int

    @property
    def marker_ends_any_document(self) -> bool:
        return self.version >= 2

    @property
    def skips_readmes_and_exports(self) -> bool:
        return self.version >= 2

    @property
    def reads_whole_json(self) -> bool:
        """A .json file may be one JSON value. Before, it was always JSON Lines."""
        return self.version >= 2

    @property
    def skips_label_columns(self) -> bool:
        """A column of labels is not taken for the text. Before, nested fields were skipped."""
        return self.version >= 2

    @property
    def checks_table_shape(self) -> bool:
        """Short and empty rows, lone quotes, an unnamed index and chance separators are noticed."""
        return self.version >= 2

    @property
    def holds_out_before_cutting(self) -> bool:
        """Validation text comes from the whole text. Before, `max_bytes` shortened it first."""
        return self.version >= 2

    @property
    def reads_documents(self) -> bool:
        """Pages, documents and workbooks are read for their words.

        Before, markup was text, and a folder yielded none of these files.
        """
        return self.version >= 3

    @property
    def drops_boilerplate(self) -> bool:
        return self.version >= 3

    @property
    def detects_headers(self) -> bool:
        """A first row may be a record, and repeats of a header are skipped.

        Before, the first row was always the header, and its repeats were records.
        """
        return self.version >= 3

    @property
    def reads_chats(self) -> bool:
        """A chat export's messages are found, and the fields of each turn stay together."""
        return self.version >= 3

    @property
    def keeps_copies_apart(self) -> bool:
        """Copies of held-out text are kept out of training, and a list is read line by line.

        Before, documents were held out by their place, and a list was one stream.
        """
        return self.version >= 3

    @property
    def keeps_records_whole(self) -> bool:
        """A record is trained on whole or not at all.

        Before, the passages that copied held-out text were cut out of training records.
        """
        return self.version >= 4

    @property
    def reads_every_word(self) -> bool:
        """Documents have our own readers, and a workbook's escapes are undone once.

        Before, documents had other readers, and the escapes were undone twice.
        """
        return self.version >= 4

    @property
    def knows_more_formats(self) -> bool:
        """Arrow and Zstandard are read, and mailboxes and the like are refused.

        Before, all of these were taken for text.
        """
        return self.version >= 4

    @property
    def decodes_archive_names(self) -> bool:
        """Names in archives are decoded, and links left out. Before, a zip's link was text."""
        return self.version >= 4

    @property
    def weighs_columns(self) -> bool:
        """A column is taken unasked only if it has most of the words, and more chats are known."""
        return self.version >= 4
