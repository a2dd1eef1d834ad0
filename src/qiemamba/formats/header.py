"""ENVI headers, read whole: GDAL stops at a long line, and prefers a stale .aux.xml."""

import re
from dataclasses import dataclass, replace

import numpy as np

from qiemamba.errors import InputError
from qiemamba.formats.files import File
from qiemamba.formats.legends import with_names
from qiemamba.formats.text import decode_text
from qiemamba.formats.wavelengths import BAD_BAND_LISTS, flagged_bad, in_nanometres
from qiemamba.geo.raster import Raster, one_or_each

LONG_LINE = 4000  # characters; GDAL gives up at about 10,000


@dataclass(frozen=True)
class Header:
    """Keys are in lower case, with underscores for spaces. Lists keep their braces."""

    file: File
    fields: dict[str, str]

    @classmethod
    def beside(cls, data: File) -> "Header | None":
        """The ENVI header of `a.raw`, which is `a.raw.hdr` or `a.hdr`."""
        file = data.first_beside(data.basename, ".hdr") or data.companion(".hdr", ".Hdr")
        opening = file.head(64).lstrip(b"\xef\xbb\xbf \r\n") if file else b""
        return cls.read(file) if file and opening.upper().startswith(b"ENVI") else None

    @classmethod
    def read(cls, file: File) -> "Header":
        text = decode_text(file.read_metadata())
        fields = {}
        lines = iter(re.split(r"\r\n|\r|\n", text))
        for line in lines:
            key, equals, value = line.partition("=")
            if not equals or key.lstrip().startswith(";"):
                continue
            parts = [value.strip()]
            while parts[0].startswith("{") and "}" not in parts[-1]:
                following = next(lines, None)
                if following is None:
                    raise InputError(
                        f"{file} ends inside the list of {key.strip()[:40]!r}. Copy it again."
                    )
                parts.append(following.strip())
            fields["_".join(key.lower().split())] = " ".join(parts)
        return cls(file, fields)

    @property
    def is_library(self) -> bool:
        return "spectral library" in self.fields.get("file_type", "").lower()

    def items(self, key: str) -> list[str]:
        """The entries of a list. An empty one keeps its place."""
        text = self.fields.get(key, "").removeprefix("{").partition("}")[0]
        return [item.strip() for item in text.split(",")] if text.strip() else []

    def numbers(self, key: str, count: int) -> np.ndarray | None:
        words = " ".join(self.items(key)).strip("[]").split()
        if words in ([], ["None"]):  # scripts write Python's own lists and its None
            return None
        try:
            values = np.array(words, float)
        except ValueError:
            raise self.refusal(key, "which is not all numbers") from None
        if len(values) != count:
            raise self.refusal(key, f"which is {len(values)} values where {count} are needed")
        return values

    def number(self, key: str, default: float | None = None) -> float | None:
        values = self.numbers(key, 1)
        return default if values is None else float(values[0])

    def count(self, key: str, default: int | None = None) -> int:
        value = self.number(key, default)
        if value is None:
            raise InputError(f"{self.file} does not state `{key.replace('_', ' ')}`. Add it.")
        if not 0 <= value < 2**53 or value % 1:
            raise self.refusal(key, "which is no whole number")
        return int(value)

    def refusal(self, key: str, cause: str) -> InputError:
        return InputError(
            f"{self.file} gives `{key.replace('_', ' ')} = {self.fields[key][:60]}`, {cause}. "
            "Correct the header."
        )

    def for_gdal(self, *keys: str) -> bytes:
        """A header of these keys alone, in lines that GDAL reads whole."""
        lines = ["ENVI"]
        for key in filter(self.fields.__contains__, keys):
            value = self.fields[key]
            value = value.replace(",", ",\n") if len(value) > LONG_LINE else value
            lines.append(f"{key.replace('_', ' ')} = {value}")
        return "\n".join([*lines, ""]).encode()

    def applied(self, raster: Raster) -> Raster:
        """The raster with all that the header declares of its values, in place of what it had."""
        raster = self._with_bands(self._with_scale(raster))
        nodata = self.number("data_ignore_value")
        if nodata is not None:
            raster = replace(raster, nodata=nodata, band_nodata=None)
        if self.items("class_names"):
            raster = with_names(raster, dict(enumerate(self.items("class_names"))))
        return replace(raster, files=tuple(dict.fromkeys([*raster.files, self.file])))

    def _with_scale(self, raster: Raster) -> Raster:
        gains = self.numbers("data_gain_values", raster.count)
        offsets = self.numbers("data_offset_values", raster.count)
        factor = self.number("reflectance_scale_factor") or 1
        if gains is not None:
            raster = replace(raster, scale=one_or_each(gains))
        if offsets is not None:
            raster = replace(raster, shift=one_or_each(offsets))
        if factor != 1 and (gains is None or raster.scale == 1):
            raster = replace(raster, scale=1 / factor)
        return raster

    def _with_bands(self, raster: Raster) -> Raster:
        if len(names := self.items("band_names")) == raster.count:
            raster = replace(raster, band_names=tuple(names))
        for key in ("wavelengths", "wavelength"):
            # A one-band image made from a cube often keeps the cube's lists.
            if raster.count == 1 and len(self.items(key)) > 1:
                return raster
            centres = self.numbers(key, raster.count)
            if centres is not None:
                in_nm = in_nanometres(centres, self.fields.get("wavelength_units"))
                raster = replace(raster, wavelength_nm=in_nm)
        lists = [self.numbers(key, raster.count) for key in BAD_BAND_LISTS]
        flags = [good for good in lists if good is not None]
        return replace(raster, bad_bands=flagged_bad(np.all(flags, axis=0))) if flags else raster
