import inspect
import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import grpc
from google.cloud.pubsub_v1 import PublisherClient
from google.cloud.pubsub_v1.types import PublisherOptions
from google.pubsub_v1.types import PublishRequest, PublishResponse

from support import BY_KEY
from topicferry import Route

TWO_PARTITIONS = "1 topic=projects/p/topics/one ordering=partition kafka_topic=a partitions=2"


class WriteTest(unittest.TestCase):
    def test_records_without_a_key_use_every_partition(self):
        route = Route(TWO_PARTITIONS + " partitioner=murmur2")
        self.assertEqual({route.message(None, None).ordering_key for _ in range(200)}, {"a/0", "a/1"})

    def test_a_partition_is_never_guessed(self):
        route = Route(TWO_PARTITIONS)
        with self.assertRaisesRegex(ValueError, "give the partition"):
            route.message(b"k", None)
        for partition in (-1, 2, 1.0, True, "1"):
            with self.subTest(partition), self.assertRaisesRegex(ValueError, "from 0 to 1"):
                route.message(b"k", None, partition=partition)
        self.assertEqual(route.message(b"k", None, partition=0).ordering_key, "a/0")

    def test_java_hash_replaces_each_byte_that_is_not_utf8(self):
        route = Route(TWO_PARTITIONS.replace("=2", "=997") + " partitioner=java-hash")
        cut_short, replaced = b"\xf0\x9f\x98a", "\ufffd\ufffd\ufffda".encode()
        self.assertEqual(route.message(cut_short, None).ordering_key, route.message(replaced, None).ordering_key)

    def test_only_bytes_are_taken(self):
        for record in (
            ("secret", b""),
            (b"", "secret"),
            (b"", 0),
            (b"", b"", {"h": "secret"}),
            (b"", b"", {b"h": b""}),
        ):
            with self.subTest(record), self.assertRaisesRegex(TypeError, "bytes") as caught:
                Route(BY_KEY).message(*record)
            self.assertNotIn("secret", str(caught.exception))

    def test_headers_may_be_a_mapping_or_any_pairs(self):
        for headers in ({"ab": b"1"}, [("ab", b"1")], iter([("ab", b"1")])):
            self.assertEqual(Route(BY_KEY).message(None, b"", headers).attributes["ab"], "1")

    def test_the_endpoint_is_none_unless_it_is_given(self):
        self.assertIsNone(Route(BY_KEY).endpoint)
        self.assertEqual(Route(BY_KEY + " endpoint=localhost%3A443").endpoint, "localhost:443")


class PublishTest(unittest.TestCase):
    """Google's client publishes to a server on loopback."""

    def setUp(self):
        self.requests = []

        def publish(request, _):
            self.requests.append(request)
            return PublishResponse(message_ids=["42"] * len(request.messages))

        method = grpc.unary_unary_rpc_method_handler(publish, PublishRequest.deserialize, PublishResponse.serialize)
        service = grpc.method_handlers_generic_handler("google.pubsub.v1.Publisher", {"Publish": method})
        server = grpc.server(ThreadPoolExecutor(1), [service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self.addCleanup(server.stop, None)
        with mock.patch.dict(os.environ, PUBSUB_EMULATOR_HOST=f"127.0.0.1:{port}"):
            self.publisher = PublisherClient(publisher_options=PublisherOptions(enable_message_ordering=True))
        self.addCleanup(self.publisher.transport.close)

    def round_trip(self, route, message):
        self.assertEqual(message.publish(self.publisher).result(60), "42")
        self.assertEqual(self.requests[-1].topic, route.topic)
        return route.record(self.requests[-1].messages[0])

    def test_headers_named_like_the_clients_parameters_come_back(self):
        route, names = Route(BY_KEY), list(inspect.signature(PublisherClient.publish).parameters)
        self.assertLessEqual({"self", "topic", "data", "ordering_key", "retry", "timeout"}, set(names))
        for some in (names, *([name] for name in names)):
            with self.subTest(some):
                headers = (*((name, b"1") for name in some), ("no identifier", b"2"))
                record = self.round_trip(route, route.message(b"k", b"v", headers))
                self.assertEqual((record.key, record.value, record.headers), (b"k", b"v", headers))
                self.assertEqual(record.ordering_key, "k")

    def test_a_tombstone_published_again_keeps_its_identity(self):
        route = Route(BY_KEY)
        message = route.message(b"\xff", None)
        first, again, other = (self.round_trip(route, m) for m in (message, message, route.message(b"\xff", None)))
        self.assertEqual((first.key, first.value, first.id), (b"\xff", None, again.id))
        self.assertNotEqual(first.id, other.id)
