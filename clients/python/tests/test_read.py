import base64
import random
import unittest

from support import BY_KEY, pulled, streamed
from topicferry import Header, Record, Route
from topicferry._hash import xxh64

ROUTE = Route(BY_KEY + " timestamp_attribute=at")
MARKER = ROUTE.message(None, b"").attributes["ferry_record"]
ADOPTED = "p.74Kwg8P1.42"


def with_extra(extra):
    text = base64.urlsafe_b64encode(extra).decode().rstrip("=")
    return pulled(attributes={"ferry_record": MARKER, "ferry_x0": text})


class ReadTest(unittest.TestCase):
    def test_a_publish_time_keeps_its_millisecond(self):
        for start in (1_090_000_000_000, 1_800_000_000_000, 2_170_000_000_000):
            for millis in range(start, start + 200):
                message = pulled(publish_time=millis)
                self.assertEqual([ROUTE.record(m).timestamp for m in (message, streamed(message))], [millis, millis])

    def test_a_time_that_no_datetime_holds_is_read(self):
        self.assertEqual(ROUTE.record(pulled(publish_time=2**60)).timestamp, 2**60)

    def test_a_timestamp_attribute_is_read_as_the_bridge_does(self):
        for text, want in {"+5": 5, "0" * 5000 + "5": 5, str(2**63 - 1): 2**63 - 1, "5\n": 7, "9" * 5000: 7}.items():
            self.assertEqual(ROUTE.record(pulled(attributes={"at": text}, publish_time=7)).timestamp, want)

    def test_a_marker_must_have_its_exact_form(self):
        self.assertNotEqual(ROUTE.record(pulled(attributes={"ferry_record": MARKER + ".3"})).id, ADOPTED)
        for marker in (MARKER + "\n", MARKER + ".\u0663", MARKER[:-1] + "\u00e9"):
            self.assertEqual(ROUTE.record(pulled(attributes={"ferry_record": marker})).id, ADOPTED)

    def test_extra_must_be_base64url(self):
        def read(text):
            return ROUTE.record(pulled(attributes={"ferry_record": MARKER, "ferry_x0": text}))

        self.assertEqual(read("CgIA_w").key, b"\x00\xff")
        for text in ("CgIA/w", "CgIA_w==", "CgIA _w", "CgIA_w!!!!", "CgIA_", "CgIA_w\u00e9"):
            self.assertEqual(read(text).id, ADOPTED, text)

    def test_a_header_name_that_is_not_utf8_gets_replacement_characters(self):
        record = ROUTE.record(with_extra(b"\x12\x04\x0a\x02a\xff"))
        self.assertEqual(record.headers, (Header("a\ufffd", None),))

    def test_no_extra_makes_reading_raise(self):
        rng, adopted = random.Random(1), set()
        for _ in range(3000):
            extra = bytes(rng.choices(b"\x00\x01\x02\x08\x0a\x10\x12\x18\x1a\x20\x22\x80\xff", k=rng.randrange(14)))
            adopted.add(ROUTE.record(with_extra(extra)).id == ADOPTED)
        self.assertEqual(adopted, {False, True})

    def test_reading_leaves_the_message_alone(self):
        message = pulled(attributes={"ferry_tombstone": "1"})
        ROUTE.record(streamed(message))
        self.assertEqual(dict(message.attributes), {"ferry_tombstone": "1"})

    def test_text_forms_show_no_payload(self):
        message = ROUTE.message(b"secret", b"secret", [("h", b"secret")])
        record = ROUTE.record(pulled(message.data, message.attributes, message.ordering_key))
        self.assertEqual(record.ordering_key, "secret")
        self.assertNotIn("secret", f"{record} {record!r} {message} {message!r}")
        self.assertIn(record.id, repr(record))

    def test_a_handlers_test_can_make_a_record(self):
        record = Record(key=b"7")
        self.assertEqual((record.key, record.value, record.headers, record.timestamp), (b"7", None, (), -1))

    def test_xxh64_agrees_with_the_reference_at_every_length(self):
        # The sums are from xxHash's own C library. Bytes of 0xff give the largest products.
        for data, want in ((bytes(range(256)) * 2, 0xEBB1DCAE24CA29F3), (b"\xff" * 512, 0x5479917F476DC4AD)):
            self.assertEqual(sum(xxh64(data[:size]) for size in range(513)) % 2**64, want)
