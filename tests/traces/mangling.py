import re

from hypothesis import strategies as st

JUNK = st.one_of(
    st.sampled_from(
        [
            *["", "-1", "0", "nan", "inf", "1e308", "1e-320", "9" * 400, "²", "٣", "19 T", "1,5"],
            *['"', "\n", "\0", ",", ";", "|", "(Hit)", "(Total)", "<not counted>", "{", "%", "."],
        ]
    ),
    st.integers(0, 2**64).map(str),
    st.text(max_size=5),
)


@st.composite
def mangled(draw, text):
    """The text with a few words replaced, lines lost or repeated, and perhaps its end cut off."""
    for _ in range(draw(st.integers(1, 4))):
        damage = draw(st.sampled_from(["word", "word", "word", "lose", "repeat", "cut"]))
        parts = re.findall(r"[\w.]+|[^\w.]", text) if damage == "word" else text.splitlines(True)
        if not parts:
            break
        index = draw(st.integers(0, len(parts) - 1))
        if damage == "word":
            parts[index] = draw(JUNK)
        elif damage == "cut":
            parts[index:] = [parts[index][: draw(st.integers(0, len(parts[index])))]]
        else:
            parts[index] *= 2 * (damage == "repeat")
        text = "".join(parts)
    return text


@st.composite
def damaged(draw, sample):
    """A file's bytes: mangled if it is text, then with some overwritten, and perhaps cut off."""
    if isinstance(sample, str):
        encoding = draw(st.sampled_from(["utf-8", "utf-8", "utf-16"]))
        sample = draw(mangled(sample)).encode(encoding, "replace")
    for _ in range(draw(st.integers(0, 2))):
        start, junk = draw(st.integers(0, len(sample))), draw(st.binary(min_size=1, max_size=4))
        sample = sample[:start] + junk + sample[start + len(junk) :]
    return sample[: draw(st.none() | st.integers(0, len(sample)))]
