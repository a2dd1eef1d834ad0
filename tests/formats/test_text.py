import pytest

from qiemamba.formats.table import read_table
from qiemamba.formats.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_read_as_it_was_saved(encoding):
    assert decode_text("Forêt à 5 €".encode(encoding)) == "Forêt à 5 €"


def test_a_short_table_of_valid_utf8_is_utf8(tmp_path):
    (tmp_path / "legend.csv").write_text("code,name\n1,Forêt ≥ 5 m\n", encoding="utf-8")
    table = read_table(tmp_path / "legend.csv", ["code", "name"])
    assert list(table.columns["name"]) == ["Forêt ≥ 5 m"]
