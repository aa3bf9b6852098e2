"""Escaping text for pdflatex, without assuming any package or font encoding."""

import re
import unicodedata

GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
CHECK_MARK_FALLBACK = (
    "\\providecommand{\\checkmark}{\\ensuremath{\\surd}}\n"  # used unless amssymb defines it
)


def _get_greek_macro_name(char: str) -> str:
    name = unicodedata.name(char).split()[-1].replace("LAMDA", "LAMBDA")
    return name.capitalize() if char.isupper() else name.lower()


SYMBOLS = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{
        char: f"{{{char}}}" for char in "[]*"
    },  # after a line break, they would be parsed as its options
    **{char: f"\\ensuremath{{{char}}}" for char in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    "–": "--",
    "−": r"\ensuremath{-}",
    "±": r"\ensuremath{\pm}",
    "×": r"\ensuremath{\times}",
    "≈": r"\ensuremath{\approx}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "—": "---",
    "\u2018": "`",
    "\u2019": "'",
    "“": "``",
    "”": "''",
    "…": r"\dots{}",
    "→": r"\ensuremath{\rightarrow}",
    "↑": r"\ensuremath{\uparrow}",
    "↓": r"\ensuremath{\downarrow}",
    "≤": r"\ensuremath{\leq}",
    "≥": r"\ensuremath{\geq}",
    "²": r"\textsuperscript{2}",
    "✓": r"\checkmark{}",
    **{char: f"\\ensuremath{{\\{_get_greek_macro_name(char)}}}" for char in GREEK},
    **{char: char for char in "ßæÆøØłŁœŒ"},
}
ACCENTS = set("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327")
LAST_LATIN = "\u017f"


def escape_latex(text: str) -> str:
    line = unicodedata.normalize("NFC", " ".join(str(text).split()))
    return "".join(
        "-{}" if line[index : index + 2] == "--" else _escape_character(char)
        for index, char in enumerate(line)
    )


def is_latex_key(text: str) -> bool:
    """Return whether `text` is safe inside \\cite or \\label."""
    return re.fullmatch(r"[A-Za-z0-9À-ÖØ-öø-ÿ_:.+/-]+", text) is not None


def _escape_character(char: str) -> str:
    if char in SYMBOLS:
        return SYMBOLS[char]
    base, *marks = list(unicodedata.normalize("NFD", char))
    if base.isascii() and base.isprintable() and char <= LAST_LATIN and set(marks) <= ACCENTS:
        return char
    return f"{{[}}U+{ord(char):04X}{{]}}"
