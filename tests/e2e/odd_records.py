"""Seeded records that are as awkward as a producer can make them."""

NUMBERS = {
    "long": ["0", "1", "-1", "42", "9007199254740993", "9223372036854775807"]
    + ["-9223372036854775808"],
    "double": ["1.5", "1.50", "-0.0", "0.1", "1e3", "1E+3", "1.0", "100.000", "2.5e-7", "-0"]
    + ["0.30000000000000004", "5e-324", "1.7976931348623157e308", "0.000001", "1e22"],
    "huge": ["1e400", "-1e400", "123456789012345678901234567890", "9223372036854775808"],
}
TIMES = [
    "2026-03-31T03:17:37Z",
    "2026-03-31T03:17:37.260514+00:00",
    "2026-03-31T03:17:37.123456789-07:30",
    "2026-03-31t03:17:37.10z",
    "2026-03-31 03:17:37-00:00",
    "1969-12-31T23:59:59.999Z",
    "2024-02-29T23:59:59.0000000001+14:00",
]
NOT_TIMES = ["2026-02-30T00:00:00Z", "2026-03-31T03:17:60Z", "2026-03-31T03:17:37", "2026-03-31"]
PIECES = ["a", "text", " ", "é", "\\u00e9", "\\u00E9", "漢", "😀", "\\ud83d\\ude00", "\\n", "\\\\"]
PIECES += ['\\"', "/", "\\/", "\\u0000", "\\u003c", "<", "\x7f", "\\u0041", "\\b", "null", "{", ","]
LONE_SURROGATES = ["\\ud800", "\\udc00x", "\\ud83d\\u0041"]
SCALAR_KINDS = ["long", "double", "huge", "boolean", "time", "string"]
NOT_OBJECTS = [b"", b" ", b"plain line", b"[1,2]", b"42", b"null", b'"s"', b"{", b'{"a":1', b"\0"]
NOT_OBJECTS += [b'{"a":1}x', b'{"a":01}', b'{"a":1,}', b'{"a":"\n"}', b'{"a":1}{"a":2}', b"{'a':1}"]
NOT_OBJECTS += [b'{"a":"\\x"}', b'{"a":1.}', b'{"a":nul}', b'{"a":"\xff"}', b'{"a":"\xed\xa0\x80"}']
TIMESTAMPS = [1, 1774927057260, 253402300799999, 253402300800000, 2**62, -1]


def space(rng):
    return rng.choice([" ", "\t", "\r\n", "  "]) if rng.random() < 0.1 else ""


def join(rng, brackets, parts):
    inside = ",".join(space(rng) + part + space(rng) for part in parts)
    return brackets[0] + (inside or space(rng)) + brackets[1]


def members(rng, pairs):
    return join(rng, "{}", [f'"{key}"{space(rng)}:{space(rng)}{text}' for key, text in pairs])


def scalar(rng, kind):
    if kind == "long" and rng.random() < 0.5:
        return str(rng.randrange(-(10 ** rng.randrange(19)), 10 ** rng.randrange(19)))
    if kind == "double" and rng.random() < 0.5:
        number = rng.uniform(-1, 1) * 10 ** rng.randrange(-20, 20)
        return rng.choice([repr(number), f"{number:.{rng.randrange(1, 20)}f}", f"{number:e}"])
    if kind in NUMBERS:
        return rng.choice(NUMBERS[kind])
    if kind == "boolean":
        return rng.choice(["true", "false"])
    if kind == "time":
        return f'"{rng.choice(TIMES)}"'
    if rng.random() < 0.1:
        return f'"{rng.choice(NOT_TIMES)}"'
    return '"' + "".join(rng.choices(PIECES, k=rng.randrange(5))) + '"'


def of_type(rng, kind):
    """JSON text of a type: a scalar's kind, [type] or {key: type}. Any part may be null."""
    if rng.random() < 0.15:
        return "null"
    if isinstance(kind, list):
        return join(rng, "[]", [of_type(rng, kind[0]) for _ in range(rng.randrange(4))])
    if isinstance(kind, dict):
        keys = rng.sample(list(kind), rng.randrange(len(kind) + 1))
        return members(rng, [(key, of_type(rng, kind[key])) for key in keys])
    return scalar(rng, kind)


def anything(rng, depth):
    roll = rng.random()
    if roll < 0.03:
        return f'"{rng.choice(LONE_SURROGATES)}"'
    if roll < 0.5 or depth == 0:
        return of_type(rng, rng.choice(SCALAR_KINDS))
    if roll < 0.7:
        kind = [rng.choice(SCALAR_KINDS)]
        return of_type(rng, rng.choice([kind, [kind]]))
    if roll < 0.85:
        return join(rng, "[]", [anything(rng, depth - 1) for _ in range(rng.randrange(4))])
    return any_object(rng, depth - 1)


def any_object(rng, depth):
    keys = rng.choices(["a", "\\u0061", "é b", "", "\\ud800"], [8, 2, 8, 1, 1], k=rng.randrange(4))
    return members(rng, [(key, anything(rng, depth)) for key in keys])


def deep(rng):
    levels = rng.choice([5, 12, 13, 31, 32, 33, 200, 600])
    opener, closer = rng.choice([('{"d":', "}"), ("[", "]")])
    return '{"deep":' + opener * levels + "1" + closer * levels + "}"


def value(rng):
    roll = rng.random()
    if roll < 0.02:
        return None
    if roll < 0.08:
        return rng.choice(NOT_OBJECTS)
    if roll < 0.1:
        return rng.randbytes(rng.randrange(1, 200))
    if roll < 0.11:
        return deep(rng).encode()
    if roll < 0.45:
        # One shape, so that values of every type meet holes that were made for another.
        one, other = (of_type(rng, rng.choice(SCALAR_KINDS)) for _ in range(2))
        return f'{{"x":{one},"y":[{other}]}}'.encode()
    return (space(rng) + any_object(rng, 2) + space(rng)).encode()


def some_bytes(rng):
    return rng.choice([None, b"", b"k", rng.randbytes(rng.randrange(1, 300))])


def record(rng, partitions):
    names = rng.choices(["h", "h", "", "é", "long" * 50], k=rng.choice([0, 0, 1, 4]))
    return {
        "partition": rng.randrange(partitions),
        "timestamp": rng.choice([rng.choice(TIMESTAMPS), rng.randrange(1, 2**41)]),
        "key": some_bytes(rng),
        "headers": [(name, some_bytes(rng)) for name in names],
        "value": value(rng),
    }
