"""The words of web pages, subtitles, Word documents, EPUB books and PDF files."""
