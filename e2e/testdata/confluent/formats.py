"""Sample values in each format, with Confluent's serializers and the format's own reader and writer."""

import copy
import importlib
import io
import json
import sys
import tempfile
from datetime import date, datetime, timezone
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from uuid import UUID

import fastavro
import jsonschema
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

HERE = Path(__file__).parent
TEXT = 'Zoë "☃" \\ \n\x00 😀'


class Avro:
    samples = [
        {
            "id": UUID("6f1c1b0e-8a4d-4c56-9d55-0123456789ab"),
            "total": {"amount": Decimal("1234567890.12"), "currency": "EUR"},
            "discount": {"amount": Decimal("-0.05"), "currency": "JPY"},
            "due": date(2031, 2, 28),
            "placed": datetime(2026, 3, 1, 12, 30, 15, 250000, timezone.utc),
            "paid": datetime(2026, 3, 1, 12, 30, 15, 250001, timezone.utc),
            "rate": Decimal("-1.0825"),
            "lines": [
                {"sku": TEXT, "count": 2**63 - 1, "weight": 0.1, "gift": True},
                {"sku": "", "count": -(2**53) - 1, "weight": -1e300, "gift": False},
            ],
            "payment": {"token": bytes(range(256))},
            "labels": {"z": "last", "a": "first", TEXT: ""},
        },
        *(
            {
                "id": UUID(int=0),
                "total": {"amount": Decimal("0.00"), "currency": "USD"},
                "discount": None,
                "due": date(1969, 12, 31),
                "placed": datetime(1969, 12, 31, 23, 59, 59, 999000, timezone.utc),
                "paid": None,
                "rate": Decimal("0.0000"),
                "lines": [],
                "payment": payment,
                "labels": {},
            }
            for payment in (None, "cash", 7)
        ),
    ]

    def __init__(self):
        self.money, self.order = (HERE / "money.avsc").read_text(), (HERE / "order.avsc").read_text()
        inlined = json.loads(self.order)
        inlined["fields"][1]["type"] = json.loads(self.money)
        self.whole = json.dumps(inlined)

    def serializer(self, registry, settings):
        registry.register_schema("money", Schema(self.money, "AVRO"))
        return AvroSerializer(registry, Schema(self.order, "AVRO", [SchemaReference("shop.common.Money", "money", 1)]), conf=settings)

    def deserializer(self, registry):
        return AvroDeserializer(registry)

    def write(self, value, encoding, definition):
        schema = json.loads(definition or self.whole)
        if encoding == "json":
            text = io.StringIO()
            fastavro.json_writer(text, schema, [copy.deepcopy(value)])
            return text.getvalue().encode()
        data = io.BytesIO()
        fastavro.schemaless_writer(data, schema, value)
        return data.getvalue()

    def read(self, data, encoding, definition):
        schema = json.loads(definition or self.whole)
        if encoding == "json":
            (value,) = fastavro.json_reader(io.StringIO(data.decode()), schema)
            return value
        stream = io.BytesIO(data)
        value = fastavro.schemaless_reader(stream, schema)
        if stream.read():
            raise ValueError("bytes follow the value")
        return value


def run_protoc(*arguments):
    if protoc.main(["protoc", *arguments]) != 0:
        raise ValueError("protoc refuses the definition")


def order_module():
    if "order_pb2" not in sys.modules:
        with tempfile.TemporaryDirectory() as folder:
            run_protoc(f"-I{HERE}", f"-I{files('grpc_tools') / '_proto'}", f"--python_out={folder}", "money.proto", "order.proto")
            sys.path.append(folder)
            importlib.import_module("order_pb2")
    return sys.modules["order_pb2"]


def class_of(definition):
    """Compiles a definition as Pub/Sub would: with nothing to import, and one top-level type."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "topic.proto").write_text(definition)
        run_protoc(f"-I{folder}", f"--descriptor_set_out={folder}/set", "topic.proto")
        files_type = descriptor_pb2.FileDescriptorSet  # type: ignore[attr-defined]  # the module makes its classes at import
        (file,) = files_type.FromString(Path(folder, "set").read_bytes()).file
    (message,) = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name.values()
    return message_factory.GetMessageClass(message)


class Protobuf:
    def __init__(self):
        self.type = order_module().Order
        self.samples = [
            self.type(
                order_id=TEXT,
                total={"cents": -(2**63), "currency": "JPY"},
                lines=[{"sku": "a", "count": 2**64 - 1, "weight": 0.1}, {"weight": float("inf")}, {}],
                stock={"z": -1, "a": 0, TEXT: 2**31 - 1},
                card_token=bytes(range(256)),
            ),
            self.type(voucher="", priority=0, total={}),
            self.type(),  # no bytes at all, and yet no tombstone
        ]

    def serializer(self, registry, settings):
        return ProtobufSerializer(self.type, registry, settings)

    def deserializer(self, registry):
        return ProtobufDeserializer(self.type, schema_registry_client=registry)

    def write(self, value, encoding, definition):
        if encoding == "binary":
            return value.SerializeToString()
        if definition:
            value = class_of(definition).FromString(value.SerializeToString())
        return json_format.MessageToJson(value).encode()

    def read(self, data, encoding, definition):
        message = class_of(definition)() if definition else self.type()
        if encoding == "json":
            json_format.Parse(data, message)
        else:
            message.ParseFromString(data)
        message.DiscardUnknownFields()  # so that a field which the definition lacks is missed
        return self.type.FromString(message.SerializeToString())


class NestedProtobuf(Protobuf):
    def __init__(self):
        super().__init__()
        self.type, order = order_module().Depot.Shipment, self.samples[0]
        self.samples = [
            self.type(order=order, sent={"seconds": 1772368215, "nanos": 1}, transit={"seconds": -90}, carrier={"value": TEXT}),
            self.type(sent={}, carrier={}),
        ]


class JSONSchema:
    samples = [{"id": TEXT, "note": None, "lines": [{"count": 2**63 - 1}]}, {"id": "", "lines": []}]

    def __init__(self):
        self.schema = (HERE / "order.schema.json").read_text()

    def serializer(self, registry, settings):
        return JSONSerializer(self.schema, registry, conf=settings)

    def deserializer(self, registry):
        return JSONDeserializer(None, schema_registry_client=registry)

    def write(self, value, encoding, definition):
        return json.dumps(value, indent=1).encode()

    def read(self, data, encoding, definition):
        value = json.loads(data)
        jsonschema.validate(value, json.loads(self.schema))
        return value


FORMATS = {"avro": Avro, "protobuf": Protobuf, "nested-protobuf": NestedProtobuf, "json-schema": JSONSchema}
