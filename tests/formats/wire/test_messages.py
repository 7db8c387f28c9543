"""Avro, Protobuf and Arrow give what the same records give as JSON."""

import importlib.util
import io
import json
import random
import subprocess
import sys
from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from hypothesis import given
from hypothesis import strategies as st

from tests.commands import replay, settings, tidemix, write_lines
from tests.formats.wire.servers import apicurio, guarded
from tests.jobs import batch, commit, make_task
from tidemix import plan
from tidemix.settings import load
from tidemix.transport.port import Interrupted

START = 1_767_225_600_000
DRAW = random.Random(1)
RECORDS = [
    {
        "ts": START + 1000 * number,
        "label": int(DRAW.random() < chance),
        "scores": {"fm": chance, "dnn": round(DRAW.random(), 3)},
        "segment": DRAW.choice(["feed", "search", None]),
    }
    for number, chance in enumerate(round(DRAW.random(), 3) for _ in range(300))
]


def record(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "ads", "fields": listed}


MAP = {"type": "map", "values": "double"}
FIRST = record("Score", ts="long", label="int", scores=MAP, segment=["null", "string"])
SECOND = record(
    "Score",
    label=["null", "boolean", "long"],
    segment=["null", {"type": "enum", "name": "Slot", "symbols": ["feed", "search"]}],
    scores=record("Models", fm="double", dnn=["null", "double"]),
    ts={"type": "long", "logicalType": "timestamp-micros"},
)
WITH_BYTES = record("Score", trace="bytes", **{f["name"]: f["type"] for f in SECOND["fields"]})
JSON_SCHEMA = '{"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}'
PROTO = """syntax = "proto3"; package ads;
import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
message Unused { int32 x = 1; }
message Log {
  message Score {
    google.protobuf.Timestamp ts = 1; int32 label = 2; map<string, double> scores = 3;
    string segment = 4; google.protobuf.Struct debug = 5; Score parent = 6;
  }
}"""


def dated(one):
    return one | {"ts": datetime.fromtimestamp(one["ts"] / 1000, UTC), "trace": b"\xff"}


def outcome(values, *assignments):
    """Each record as it is learned, or the reason for its rejection."""
    chosen = load(assignments)
    decoder, found = plan.decoder(chosen, "scores"), []
    for part in plan.pipelines(chosen, live=True)["blend"].unpack(batch("scores", values)):
        runs, refusals, *_ = ([], [part.refusal]) if part.refusal else decoder.decode(part)
        by_row = {row: reason for row, _, reason in refusals}
        for run, rows in runs:
            for index, row in enumerate(rows.tolist()):
                segment = [*run.segment_names, None][run.segments[index]]
                scores = dict(zip(run.models, run.scores[index, :, 1].tolist(), strict=True))
                scores = {model: score for model, score in scores.items() if score == score}
                by_row[row] = (run.times[index], run.labels[index], segment, scores)
        found += [by_row[row] for row in sorted(by_row)]
    return found


@pytest.fixture(scope="module")
def expected():
    return outcome([json.dumps(one).encode() for one in RECORDS])


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("registry")) as url:
        yield url


def serializer(kind, url, schema, subject, **options):
    client = SchemaRegistryClient({"url": url})
    context = SerializationContext(subject, MessageField.VALUE)
    options["subject.name.strategy.type"] = "TOPIC"
    made = (
        kind(schema, client, options)
        if kind is not AvroSerializer
        else kind(client, schema, conf=options)
    )
    return lambda value: made(value, context)


@pytest.fixture(scope="module")
def proto(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proto")
    (folder / "log.proto").write_text(PROTO)
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "log.proto"]
    subprocess.run(command, cwd=folder, check=True)
    spec = importlib.util.spec_from_file_location("log_pb2", folder / "log_pb2.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    kind = module.Log.Score
    return kind, [kind(**one | {"ts": dated(one)["ts"], "debug": {"a": [1]}}) for one in RECORDS]


@pytest.fixture(scope="module")
def mixed(registry, proto):
    """Three Avro schemas, Protobuf, framed JSON and plain JSON, in turn on one topic."""
    first, second, third = (
        serializer(AvroSerializer, registry, json.dumps(one), "avro")
        for one in (FIRST, SECOND, WITH_BYTES)
    )
    protobuf = serializer(ProtobufSerializer, registry, proto[0], "proto")
    client = SchemaRegistryClient({"url": registry})
    framed = JSONSerializer(JSON_SCHEMA, client, conf={"subject.name.strategy.type": "TOPIC"})
    writers = [
        lambda n: first(RECORDS[n]),
        lambda n: second(dated(RECORDS[n])),
        lambda n: third(dated(RECORDS[n])),
        lambda n: protobuf(proto[1][n]),
        lambda n: framed(RECORDS[n], SerializationContext("json", MessageField.VALUE)),
        lambda n: json.dumps(RECORDS[n]).encode(),
    ]
    return [writers[number % len(writers)](number) for number in range(len(RECORDS))]


def test_several_schemas_and_formats_share_a_topic(registry, mixed, expected):
    assert outcome(mixed, f"kafka.registry.url={registry}") == expected


def test_a_schema_may_refer_to_another(registry, expected):
    client = SchemaRegistryClient({"url": registry})
    client.register_schema("models", Schema(json.dumps(SECOND["fields"][2]["type"]), "AVRO"))
    text = json.dumps(record("Outer", ts="long", label="int", scores="ads.Models"))
    schema = Schema(text, "AVRO", [SchemaReference("ads.Models", "models", 1)])
    values = map(serializer(AvroSerializer, registry, schema, "outer"), RECORDS)
    found = outcome(list(values), f"kafka.registry.url={registry}")
    assert found == [(ts, label, None, scores) for ts, label, _, scores in expected]


def test_a_cut_padded_or_unknown_message_costs_only_itself(registry, mixed, expected):
    bad = [mixed[0][:-3], mixed[1] + b"\0", mixed[2][:-1], mixed[3][:-2], b"\0\0\0\xff\xff\2"]
    found = outcome([*mixed[:50], *bad, *mixed[50:]], f"kafka.registry.url={registry}")
    assert found[:50] + found[55:] == expected
    assert all(isinstance(reason, str) for reason in found[50:55])
    assert "has no schemas/ids/65535" in found[54]
    assert "no id" in outcome([b"\0\xff\xff\xff\xff\1"], f"kafka.registry.url={registry}")[0]


@pytest.fixture(scope="module")
def decoder(registry):
    return plan.decoder(load([f"kafka.registry.url={registry}"]), "scores")


@given(st.data())
def test_a_garbled_message_gives_a_record_or_a_refusal(decoder, mixed, data):
    value = bytearray(data.draw(st.sampled_from(mixed[:4])))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(5, len(value)))
        value[at : at + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=10))
    runs, refusals, *_ = decoder.decode(batch("scores", [bytes(value), mixed[0]]))
    assert [*(one.row for one in refusals), *(row for _, rows in runs for row in rows)] == [0, 1]


def test_framed_messages_with_no_registry_name_the_setting(mixed):
    assert "kafka.registry.url" in outcome(mixed[:1])[0]


def test_a_registry_that_is_down_or_refuses_makes_the_job_wait(registry, mixed, expected, tmp_path):
    with guarded(registry, tmp_path, "s3cret") as front:
        given = {"url": front.url, "username": "ads", "ssl_cafile": front.certificate}
        given = [f"kafka.registry.{key}={value}" for key, value in given.items()]
        with pytest.raises(Interrupted, match=r"401.*password") as refused:
            outcome(mixed, *given, "kafka.registry.password=wrong-one")
        assert "wrong-one" not in str(refused.value)
        with pytest.raises(Interrupted, match="certificate"):
            outcome(mixed, *given[:2])
        given.append("kafka.registry.password=s3cret")
        front.down = True
        with pytest.raises(Interrupted, match="503"):
            outcome(mixed, *given)
        front.down = False
        assert outcome(mixed[:3], *given) == expected[:3]
    assert "s3cret" not in tidemix("settings", *(f"--set={one}" for one in given)).stdout


def unframed(schema, one):
    fastavro.schemaless_writer(buffer := io.BytesIO(), schema, one)
    return buffer.getvalue()


def test_a_schema_file_serves_where_there_is_no_registry(proto, mixed, expected, tmp_path):
    (avsc := tmp_path / "score.avsc").write_text(json.dumps(SECOND))
    values = [unframed(SECOND, dated(one)) for one in RECORDS]
    *found, framed = outcome([*values, mixed[1]], "scores.format=avro", f"scores.schema={avsc}")
    assert found == expected
    assert "kafka.registry.url" in framed
    flat = PROTO.replace("message Unused { int32 x = 1; }\nmessage Log {", "")[:-1]
    (file := tmp_path / "score.proto").write_text(flat)
    values = [message.SerializeToString() for message in proto[1]]
    assert outcome(values, "scores.format=protobuf", f"scores.schema={file}") == expected


def stream(rows, codec=None):
    table, sink = pa.Table.from_pylist(rows), io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=70)
    return sink.getvalue()


def test_arrow_messages_hold_many_records_and_a_bad_one_costs_only_itself(expected):
    bomb = stream([RECORDS[0] | {"pad": "x" * 20_000_000}], "zstd")
    cut, bad_row = stream(RECORDS[:9])[:-99], RECORDS[0] | {"label": 7}
    values = [stream(RECORDS[:100]), cut, bomb, stream([bad_row, *RECORDS[100:]], "lz4")]
    found = outcome(values, "scores.format=arrow")
    assert found[:100] + found[103:] == expected
    assert ["damaged" in found[100], "limit" in found[101], "label" in found[102]] == [True] * 3


@pytest.mark.parametrize("nested", [False, True])
def test_an_arrow_dictionary_that_stands_for_gigabytes_is_refused(nested):
    def message(length):
        texts = pa.DictionaryArray.from_arrays(pa.array([0] * 5000, pa.int8()), ["x" * length])
        column = pa.StructArray.from_arrays([texts], ["page"]) if nested else texts
        table = pa.Table.from_pylist([{"label": 1, "scores": {"a": 0.5}}] * 5000)
        table, sink = table.append_column("features", column), io.BytesIO()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink.getvalue()

    refused, *read = outcome([message(500_000), message(2000)], "scores.format=arrow")
    assert "limit" in refused
    assert (len(read), str in map(type, read)) == (5000, False)


def test_arrow_messages_that_cannot_be_joined_are_read_one_by_one():
    def categorical(prefix):
        names = pa.array([f"{prefix}{number}" for number in range(100)])
        segments = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), names)
        table, sink = pa.Table.from_pylist(RECORDS[:100]).drop_columns("segment"), io.BytesIO()
        table = table.append_column("segment", segments)
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink.getvalue()

    found = outcome(
        [categorical("a"), categorical("b"), stream([{"x": {}}])], "scores.format=arrow"
    )
    assert (found[0][2], found[199][2], type(found[200])) == ("a0", "b99", str)


def test_no_commit_comes_between_the_documents_of_one_arrow_message():
    chosen = load(["documents.format=arrow"])
    task = make_task("topics", live=False, settings=chosen)
    rows = [{"ts": START + number, "text": f"oil price {number}"} for number in range(700)]
    whole = batch("documents", [stream(rows)] * 3)
    for part in plan.pipelines(chosen, live=True)["topics"].unpack(whole):
        task.process(part)
    task.tick(START, None, {whole.source: 0})
    assert task.work.tally.accepted == 700 * task.work.positions[whole.source] > 0
    commit(task)


def test_a_worker_learns_framed_messages(registry, mixed, site):
    site.create("scores")
    site.produce("scores", mixed)
    own = {"kafka.prefix": site.prefix, "http.port": 0, "worker.only": "blend"}
    where = ("--kafka", site.address, *settings(own))
    tidemix("run", *where, f"--set=kafka.registry.url={registry}", "--until-caught-up")
    assert replay("weights", *where)[-1]["records"] == len(RECORDS)


def test_avro_and_arrow_files_give_the_snapshots_of_json(tmp_path):
    with (tmp_path / "scores.avro").open("wb") as file:
        fastavro.writer(file, WITH_BYTES, map(dated, RECORDS), codec="deflate")
    table = pa.Table.from_pylist(RECORDS)
    with pa.ipc.new_file(tmp_path / "scores.arrow", table.schema) as writer:
        writer.write_table(table)
    snapshots = []
    for path in (write_lines(tmp_path / "scores.jsonl", RECORDS), *tmp_path.glob("scores.a*")):
        tidemix("run", "--store", store := f"{path}.db", "--scores", path)
        snapshots.append(replay("weights", "--store", store))
    assert snapshots[1:] == [snapshots[0]] * 2
