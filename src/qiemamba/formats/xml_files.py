"""The XML files that describe a product."""

from xml.etree import ElementTree

from qiemamba.errors import InputError
from qiemamba.formats.files import File


def parsed_xml(file: File) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(file.read_metadata())  # expat limits entity expansion
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file} is no sound XML ({error}). Copy it again.") from None
