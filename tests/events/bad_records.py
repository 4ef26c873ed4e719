"""Values that can never be used, each with its reason."""

GOOD = b'{"thread":"t","comment":"c","vote":1}'


def with_field(text):
    return GOOD[:-1] + b"," + text + b"}"


BAD_RECORDS = [
    (None, "no-value"),
    (b"", "no-value"),
    (b"\xff\xfe", "bad-json"),
    (with_field(b'"note":"\xff"'), "bad-json"),
    (GOOD[:-1], "bad-json"),
    (GOOD + GOOD, "bad-json"),
    (GOOD + b"\n" + GOOD, "bad-json"),
    (GOOD + b"," + GOOD, "bad-json"),
    (GOOD + b"\0", "bad-json"),
    (with_field(b'"deep":' + b"[" * 8000 + b"]" * 8000), "bad-json"),
    (with_field(b'"voter":"\\ud800"'), "bad-json"),
    (with_field(b'"voter":"\xed\xa0\x80"'), "bad-json"),
    (b"[" + GOOD + b"]", "bad-field"),
    (b"null", "bad-field"),
    (GOOD.replace(b"1", b"true"), "bad-field"),
    (GOOD.replace(b"1", b'"1"'), "bad-field"),
    (GOOD.replace(b"1", b"2"), "bad-field"),
    (GOOD.replace(b"1", b"1e999"), "bad-field"),
    (GOOD.replace(b"1", b"9" * 5000), "bad-field"),
    (with_field(b'"voter":' + b"9" * 5000), "bad-field"),
    (with_field(b'"voter":"v","version":9223372036854775808'), "bad-field"),
    (with_field(b'"type":"like"'), "bad-field"),
    (b'{"type":"counts","thread":"t","comment":"c","up":1000000000001,"down":0}', "bad-field"),
    (b'{"type":"erase","voter":"v"}', "bad-field"),
    (b'{"type":"voter","voter":"v","status":"hidden"}', "bad-field"),
    *(
        (b'{"type":"comment","thread":"t","comment":"c","created":%b}' % time, "bad-field")
        for time in (b"-1", b"1767225600000000", b"9" * 30, b'"2026-01-01T12:00:00"', b'"soon"', b"1.5")
    ),
    (with_field(b'"force":true'), "version-without-voter"),
    (with_field(b'"voter":"a\\u0000b"'), "bad-id"),
    (with_field(b'"voter":"a\\nb"'), "bad-id"),
    (with_field(b'"voter":""'), "bad-id"),
    (with_field(b'"voter":"' + "é".encode() * 129 + b'"'), "bad-id"),
    (b'{"type":"comment","thread":"t","comment":"c","parent":""}', "bad-id"),
    (with_field(b'"user":"v","version":1'), "version-without-voter"),
    (with_field(b'"note":"' + b"x" * 16_384 + b'"'), "too-large"),
]
