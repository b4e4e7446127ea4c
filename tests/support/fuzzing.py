"""Random damage to bytes, for the tests of whatever parses a caller's input."""

_DIGITS = list(b"0123456789-")


def mangled(data, rng):
    """Return a copy with one to three random edits. Digits are favoured, since they change a number in valid JSON."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(data))
        digit = rng.choice(_DIGITS)
        new_byte = rng.choice([0, 127, 255, digit, digit, rng.integers(256)])
        replaced_bytes = rng.choice([1, 1, 1, 0, 8])
        data[start : start + replaced_bytes] = [new_byte]
    return data
