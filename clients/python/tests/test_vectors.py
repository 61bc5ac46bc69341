"""The cases that the bridge and every library share."""

import json
import unittest
from base64 import b64decode

from google.pubsub_v1.types import PubsubMessage

from support import FAILING_CALLS, outcome, pulled, skip_waits, streamed, vectors
from topicferry import Filter, Header, MemoryStore, Record, Route, TooManyHeadersError


def decode(text):
    return None if text is None else b64decode(text)


def headers_of(case):
    return tuple(Header(header["name"], decode(header["value"])) for header in case["headers"])


def pushed(message):
    """Parse a push request's body as Route.record says. The service spells two fields both ways."""
    fields = json.loads(PubsubMessage.to_json(message))
    body = {"message": fields | {"message_id": fields["messageId"], "publish_time": fields["publishTime"]}}
    return PubsubMessage.from_json(json.dumps(body["message"]), ignore_unknown_fields=True)


class VectorsTest(unittest.TestCase):
    def test_read(self):
        for case in vectors("read.json"):
            message, want = pulled(**case["message"] | {"data": decode(case["message"]["data"])}), case["record"]
            want = want | {"key": decode(want["key"]), "value": decode(want["value"]), "headers": headers_of(want)}
            want = Record(**want | {"schema_id": want.get("schema_id") or None})
            for kind, given in {"pulled": message, "streamed": streamed(message), "pushed": pushed(message)}.items():
                with self.subTest(case["name"], kind=kind):
                    got = Route(case["route"]).record(given)
                    self.assertEqual((got.key, got.value, got.headers), (want.key, want.value, want.headers))
                    self.assertEqual(got, want)
                    self.assertEqual((got.message_id, got.ordering_key), (message.message_id, message.ordering_key))

    def test_write(self):
        nonces = set()
        for case in vectors("write.json"):
            with self.subTest(case["name"]):
                route, want = Route(case["route"]), case["message"]
                record = decode(case["key"]), decode(case["value"]), headers_of(case)
                if want is None:
                    self.assertRaises(TooManyHeadersError, route.message, *record, partition=case.get("partition"))
                    continue
                got = route.message(*record, partition=case.get("partition"))
                marker = got.attributes["ferry_record"]
                nonce = marker.split(".")[2]
                self.assertRegex(nonce, r"\A[A-Za-z0-9_-]{16}\Z")
                self.assertNotIn(nonce, nonces)
                nonces.add(nonce)
                self.assertEqual(got.attributes | {"ferry_record": marker.replace(nonce, "A" * 16)}, want["attributes"])
                self.assertEqual((got.data, got.ordering_key), (decode(want["data"]) or b"", want["ordering_key"]))

    def test_filter(self):
        skip_waits(self)
        for case in vectors("filter.json"):
            with self.subTest(case["name"]):
                store = MemoryStore(100)
                repeats = Filter(case["consumed"], store)
                for step in case["steps"]:
                    record_id, message_id, ordering_key, want = step.split()
                    record = Record(id=record_id, message_id=message_id, ordering_key=ordering_key.strip("-"))
                    if want == "elsewhere":
                        store.mark(record_id)
                    else:
                        self.assertEqual(outcome(repeats, record, FAILING_CALLS.get(want, 0)), want, step)

    def test_invalid_values_are_refused_with_the_cure(self):
        invalid = vectors("invalid.json")
        lanes = "1 topic=t ordering=lanes kafka_topic=a partitions=3 lanes="
        routes = [lanes + count for count in ("1_0", "%D9%A3", "3%0A", "+3", "%2B3")] + ["1 ordering=key topic=%zz"]
        consumed = ["1 k.TLvYylIV.1=\u0663", "1 k.TLvYylI\u00e9.1=3", "1 k.TLvYylIV.1=1_0"]
        for make, texts in ((Route, invalid["routes"] + routes), (Filter, invalid["consumed"] + consumed)):
            for text in (*texts, None):
                with self.subTest(text), self.assertRaisesRegex(ValueError, "topicferry handoff"):
                    make(text)
