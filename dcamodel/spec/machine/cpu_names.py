"""What a CPU's name says, however it is spelt: its model, its likely generation, or no DDIO."""

import re
import unicodedata
from typing import NamedTuple

from dcamodel.base.errors import InputError, shown
from dcamodel.spec.machine.generations import generation_names

_LONGEST_NAME = 200
_LLC_SIZE = r"(?<![\w.])(\d{1,4}(?:[.,]\d{1,6})?) ?(?:mi?b\b|m(?= (?:l3 )?cache))"
_NOISE = (
    r"^.*model name\s*:?|\((?:r|tm)\)|@.*|[\d.,]+ ?ghz|(?<=\w) 0(?= |$)|\d(?:st|nd|rd|th) gen\w*"
    r"|xeon(?:\(r\))?[ -]+6\b|\b\d{1,3}[ -]?cores?\b|(?:l3 )?cache"
    r"|(?<=[ (/])\d{1,3}[ctw]\b|genuine|intel|xeon|scalable|cpu|processor"
)
_TIER = r"^(?:platinum|gold|silver|bronze|max)"
_FAMILY = r"^(?:e[57]|w[3579](?=\d{4})|[dw])(?=\d{4})"

# Patterns of a model's key. The first that matches holds.
_GENERATION_RULES = (
    (r"e5\d{4}[a-z]?", "sandy-bridge"),
    (r"e[57]\d{4}[a-z]?v2", "ivy-bridge"),
    (r"e[57]\d{4}[a-z]?v3", "haswell"),
    (r"e[57]\d{4}[a-z]?v4", "broadwell"),
    (r"d1[56]\d\d[a-z]*", "broadwell-d"),
    (r"d[12][78]\d\d[a-z]*", "ice-lake-d"),
    (r"6[579]\d\dp[bc]?|6\d\dx?", "granite-rapids"),
    (r"6[79]\d\de", "sierra-forest"),
    (r"(?:[3-68]1|d21|w[23]1)\d\d[a-z]*", "skylake"),
    (r"(?:[3-689]2|w[23]2)\d\d[a-z]*", "cascade-lake"),
    (r"[568]3\d\dh[lbc]?", "cooper-lake"),
    (r"(?:[4-68]3|w33)\d\d[a-z]*", "ice-lake"),
    (r"(?:[3-689]4|w[3579][23][45])\d\d[a-z]*|3508u|4509y|4510t?", "sapphire-rapids"),
    (r"[4-68]5\d\d[a-z]*", "emerald-rapids"),
)
# Families whose memory channels are not their generation's.
_CHANNEL_RULES = ((r"69\d\d[pe].*", 12), (r"(?:d2|w2|w[3579]2)\d{3}.*", 4), (r"e5[12]4\d\d.*", 3))

_OTHER_MAKERS = (
    r"\b(?:amd|epyc|ryzen|opteron|threadripper|hygon|zhaoxin|arm|aarch64|neoverse|cortex|graviton"
    r"|ampere|altra|grace|nvidia|kunpeng|thunderx|cavium|apple|power ?\d|ibm|risc-?v|loongson)"
)
_OTHER_INTEL = r"\b(?:core(?:\(tm\))? ?(?:[im]\d|ultra|2 )|i[3579]-|atom|pentium|celeron|phi\b)"
_DESKTOP_DIES = r"e31\d.*|e2\d{3}[a-z]*|w1\d{3,4}[a-z]*|63\d\dp"
_BEFORE_DDIO = r"(?:[elx]c?[3-7]|w[35][56])\d{2,3}|e7\d{4}l?"


class CpuName(NamedTuple):
    text: str  # as it was given
    tier: str  # "gold", or empty
    key: str  # "6140", "e52680v2", "8480plus": what all spellings of one model have in common
    llc_mib: float | None  # where the name ends in a size

    @property
    def short_key(self) -> str:
        """Without its family: "2680v2"."""
        return short_key(self.key)

    @property
    def model(self) -> str:
        """In the form of a preset's name: "gold-6140", "e5-2680v2"."""
        family = self.key.removesuffix(self.short_key)
        number = re.sub(r"(?<=^6\d{3}p)(?=[bc]$)", "-", self.short_key)
        return "-".join(filter(None, (self.tier, family, number)))


def short_key(key: str) -> str:
    return re.sub(_FAMILY, "", key)


def _lowered(text: str) -> str:
    bare = text[:_LONGEST_NAME].replace("®", "").replace("™", "")
    return " ".join(unicodedata.normalize("NFKC", bare).lower().replace("_", " ").split())


def parse_cpu_name(text: str) -> CpuName:
    lowered = _lowered(text)
    sizes = re.findall(_LLC_SIZE, lowered)
    bare = re.sub(_NOISE, "", re.sub(_LLC_SIZE, "", lowered))
    squashed = re.sub(r"[^a-z0-9]", "", bare.replace("+", "plus"))
    key = re.sub(_TIER, "", squashed)
    llc_mib = float(sizes[0].replace(",", ".")) if sizes else None
    return CpuName(text, squashed.removesuffix(key), key, llc_mib)


def named_generation(name: CpuName) -> str | None:
    """The generation in `ice-lake`, or in a guest's `Intel Xeon Processor (Icelake)`."""
    in_brackets = re.findall(r"\(([a-z ]{7,})[,)]", _lowered(name.text))
    words = {name.key, *(word.replace(" ", "") for word in in_brackets)}
    return next((each for each in generation_names() if each.replace("-", "") in words), None)


def likely_generation(name: CpuName) -> str | None:
    by_rule = (each for pattern, each in _GENERATION_RULES if re.fullmatch(pattern, name.key))
    return next(by_rule, None) or named_generation(name)


def family_channels(key: str) -> int | None:
    return next((count for pattern, count in _CHANNEL_RULES if re.fullmatch(pattern, key)), None)


def other_maker_error(name: str) -> InputError:
    return InputError(
        f"{shown(name)} is not an Intel CPU. Only Intel's Xeons have DDIO, so there is nothing to "
        "predict for it; to study another server, name its Xeon with --cpu"
    )


def require_ddio(name: CpuName) -> None:
    """Refuse a name that is plainly not that of a Xeon with DDIO."""
    lowered = _lowered(name.text)
    if re.search(_OTHER_MAKERS, lowered):
        raise other_maker_error(name.text)
    if named_generation(name):
        return
    if re.search(_OTHER_INTEL, lowered):
        reason = "is not one of the server and workstation Xeons, whose DDIO is modelled"
    elif not name.tier and re.fullmatch(_DESKTOP_DIES, name.key):
        reason = "has no DDIO: Xeon E3, E-2000, W-1000 and 6300P parts are desktop dies"
    elif re.fullmatch(_BEFORE_DDIO, name.key):
        reason = "has no DDIO, which came with the Xeon E5 (Sandy Bridge) in 2012"
    else:
        return
    raise InputError(f"{shown(name.text)} {reason}; `dcamodel presets` lists the parts with DDIO")
