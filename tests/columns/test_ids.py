"""The hash, the index and the table of ids, against plain Python."""

import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from betarank.columns.ids import Ids, add_id, find_id
from betarank.columns.siphash import siphash
from betarank.columns.texts import Texts, compare_texts, equal_texts

WORD = 2**64 - 1


def plain_siphash(key, message):
    k0, k1 = (int.from_bytes(key[at : at + 8], "little") for at in (0, 8))
    constants = b"somepseudorandomlygeneratedbytes"
    v = [int.from_bytes(constants[8 * n : 8 * n + 8], "big") ^ (k0, k1)[n % 2] for n in range(4)]

    def rounds(count):
        for _ in range(count):
            for a, b, bits in ((0, 1, 13), (2, 3, 16), (2, 1, 17), (0, 3, 21)):
                v[a] = (v[a] + v[b]) & WORD
                v[b] = ((v[b] << bits | v[b] >> 64 - bits) & WORD) ^ v[a]
                if b == 1:
                    v[a] = (v[a] << 32 | v[a] >> 32) & WORD
        return (v[0] ^ v[1] ^ v[2] ^ v[3]).to_bytes(8, "little")

    v[1] ^= 0xEE
    padded = message + bytes(7 - len(message) % 8) + bytes([len(message) % 256])
    for at in range(0, len(padded), 8):
        word = int.from_bytes(padded[at : at + 8], "little")
        v[3] ^= word
        rounds(1)
        v[0] ^= word
    v[2] ^= 0xEE
    low = rounds(3)
    v[1] ^= 0xDD
    return low + rounds(3)


def our_siphash(key, message):
    secret = tuple(np.frombuffer(key, "<i8").tolist())
    return np.array(siphash(secret, Texts.of_bytes([message]), 0), "<i8").tobytes()


def test_siphash_gives_the_published_value():
    assert our_siphash(bytes(range(16)), b"").hex() == "e77ebcb22788a5befd62db6add303001"


@given(st.binary(min_size=16, max_size=16), st.binary(max_size=300))
def test_siphash_matches_a_plain_one(key, message):
    assert our_siphash(key, message) == plain_siphash(key, message)


@given(st.lists(st.text(max_size=5), min_size=2))
def test_texts_keep_any_strings_and_compare_by_code_point(strings):
    texts = Texts.of(strings)
    assert [texts.at(row).decode() for row in range(len(strings))] == strings
    assert np.sign(compare_texts(texts, 0, texts, 1)) == (strings[0] > strings[1]) - (strings[0] < strings[1])


@given(st.binary(max_size=20), st.binary(max_size=3), st.binary(max_size=20), st.binary(max_size=9))
def test_a_texts_neighbours_change_neither_its_hash_nor_what_it_equals(text, tail, other, after):
    texts = Texts.of_bytes([text, text + tail, other, text, after])
    assert [equal_texts(texts, 0, texts, row) for row in (1, 2, 3)] == [not tail, other == text, True]
    assert siphash((1, 2), texts, 3) == siphash((1, 2), Texts.of_bytes([text]), 0)


def test_ids_act_like_a_dict():
    rng, known, ids = random.Random(1), {}, Ids.empty((1, 2))
    for _ in range(50):
        keys = [(rng.randrange(3), "x" * rng.randrange(20) + str(rng.randrange(30))) for _ in range(100)]
        texts = Texts.of([text for _, text in keys])
        ids = ids.with_room(len(keys), len(texts.data))
        for i, key in enumerate(keys):
            assert find_id(ids, key[0], texts, i) == known.get(key, -1)
            if key not in known:
                known[key] = add_id(ids, key[0], texts, i)
        assert ids.texts.take(np.array(list(known.values()))).strings() == [text for _, text in known]
    assert ids.rows == len(known)
