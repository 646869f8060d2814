"""The site's name, logo and colour as mail shows them."""

import re
from typing import NamedTuple

_HEX_COLOUR = re.compile(r"#(?:[0-9a-fA-F]{3}){1,2}")
_NEUTRAL = "#374151"
_READABLE = 4.5  # WCAG 2, level AA


class Look(NamedTuple):
    site_name: str
    colour: str
    logo_cid: str | None
    language: str

    @property
    def fill_colour(self) -> str:
        if not _HEX_COLOUR.fullmatch(self.colour):
            return _NEUTRAL
        return self.colour if len(self.colour) == 7 else "#" + "".join(digit * 2 for digit in self.colour[1:])

    @property
    def colour_on_fill(self) -> str:
        return "#ffffff" if _contrast_with_white(self.fill_colour) >= _READABLE else "#000000"

    @property
    def link_colour(self) -> str:
        """The site's colour, darkened until it can be read on white."""
        colour = self.fill_colour
        while _contrast_with_white(colour) < _READABLE:
            colour = "#" + bytes(channel * 9 // 10 for channel in bytes.fromhex(colour[1:])).hex()
        return colour


def _contrast_with_white(colour: str) -> float:
    shares = (channel / 255 for channel in bytes.fromhex(colour[1:]))
    red, green, blue = (share / 12.92 if share <= 0.04045 else ((share + 0.055) / 1.055) ** 2.4 for share in shares)
    return 1.05 / (0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05)
