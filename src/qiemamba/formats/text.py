"""Bytes to text, by one rule for tables, headers and every other text file."""

import codecs

BYTE_ORDER_MARKS = {  # UTF-32's come first, since one of them starts like one of UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def decode_text(content: bytes) -> str:
    """A byte order mark decides. Otherwise valid UTF-8 is UTF-8, and all else is Windows-1252."""
    for mark, encoding in BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return content.decode(encoding, errors="replace")
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
