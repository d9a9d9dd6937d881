"""Writes small traces, and reads exports as a viewer would, checking what a viewer relies on."""

import gzip
import json
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos


def event(category, name, start, length, pid=100, tid=100, **arguments):
    """Times are microseconds."""
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": start,
        "dur": length,
        "args": arguments,
    }


def kernel(name, start, length, **arguments):
    return event("kernel", name, start, length, pid=0, tid=7, device=0, stream=7, **arguments)


def write_trace(path, events, rank=None):
    about = {} if rank is None else {"distributedInfo": {"rank": rank}}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, **about, "traceEvents": events}))
    return path


@dataclass
class Slice:
    """Times are nanoseconds."""

    name: str
    category: str
    lane: object
    start: int
    end: int | None
    arguments: dict
    parent: "Slice | None" = None
    location: tuple[str, int] | None = None


@dataclass
class Timeline:
    slices: list[Slice] = field(default_factory=list)
    arrows: list[tuple[str, str]] = field(default_factory=list)
    samples: list[tuple[str, float]] = field(default_factory=list)
    processes: dict[int, str] = field(default_factory=dict)

    def __getitem__(self, name):
        (found,) = (one for one in self.slices if one.name == name)
        return found

    def names(self, category):
        return [one.name for one in self.slices if one.category == category]


def read_timeline(path):
    return _read_perfetto(path) if path.suffix == ".pftrace" else _read_chrome(path)


def _pair(starts, ends):
    assert starts.keys() == ends.keys(), "an arrow lacks an end"
    return sorted((starts[key], ends[key]) for key in starts)


def _read_chrome(path):
    data = path.read_bytes()
    text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode()
    document = json.loads(text, parse_float=Decimal)
    timeline, stacks, flows = Timeline(), defaultdict(list), {"s": {}, "f": {}}
    for one in document["traceEvents"]:
        lane, arguments = (one["pid"], one["tid"]), one.get("args", {})
        start = document["baseTimeNanoseconds"] + int(one["ts"] * 1000)
        stack = stacks[lane]
        if one["ph"] in "Xi":
            while stack and stack[-1].end <= start:
                stack.pop()
            end = start + int(one.get("dur", 0) * 1000)
            new = Slice(one["name"], one["cat"], lane, start, end, arguments, *stack[-1:])
            assert not stack or stack[-1].start <= start <= end <= stack[-1].end, new
            stack.append(new)
            timeline.slices.append(new)
        elif one["ph"] in flows:
            assert stack[-1].start == start and one["id"] not in flows[one["ph"]]
            flows[one["ph"]][one["id"]] = stack[-1].name
        elif one["ph"] == "C":
            timeline.samples.append((one["name"], float(arguments["value"])))
        elif one["name"] == "process_name":
            assert one["pid"] not in timeline.processes
            timeline.processes[one["pid"]] = arguments["name"]
    timeline.arrows = _pair(flows["s"], flows["f"])
    return timeline


def _packets(path):
    for outer in protos.Trace.FromString(path.read_bytes()).packet:
        inner = protos.Trace.FromString(zlib.decompress(outer.compressed_packets))
        size = inner.ByteSize()
        inner.DiscardUnknownFields()
        assert inner.ByteSize() == size, "a field is not in Perfetto's schema"
        yield from inner.packet


def _slice_of(packet, tables):
    one = packet.track_event
    place = tables["source_locations"][one.source_location_iid] if one.source_location_iid else None
    categories = [tables["event_categories"][iid].name for iid in one.category_iids]
    return Slice(
        tables["event_names"][one.name_iid].name if one.name_iid else one.name,
        *categories or one.categories,
        one.track_uuid,
        packet.timestamp,
        packet.timestamp if one.type == one.TYPE_INSTANT else None,
        {note.name: getattr(note, note.WhichOneof("value")) for note in one.debug_annotations},
        location=place and (place.file_name, place.line_number),
    )


def _read_perfetto(path):
    timeline, stacks, reached = Timeline(), defaultdict(list), defaultdict(int)
    tracks, interned, starts, ends = {}, {}, {}, {}
    for packet in _packets(path):
        if packet.sequence_flags & packet.SEQ_INCREMENTAL_STATE_CLEARED:
            interned[packet.trusted_packet_sequence_id] = defaultdict(dict)
        tables = interned[packet.trusted_packet_sequence_id]
        for table, entries in packet.interned_data.ListFields():
            tables[table.name].update({entry.iid: entry for entry in entries})
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in tracks and track.parent_uuid in (0, *tracks)
            tracks[track.uuid] = track
            if track.HasField("process"):
                assert track.process.pid not in timeline.processes
                timeline.processes[track.process.pid] = track.process.process_name
        if not packet.HasField("track_event"):
            continue
        one = packet.track_event
        track, stack = tracks[one.track_uuid], stacks[one.track_uuid]
        if one.type == one.TYPE_COUNTER:
            assert track.HasField("counter")
            timeline.samples.append((track.name, one.double_counter_value))
            continue
        assert packet.timestamp >= reached[track.uuid], "sorting would change the nesting"
        reached[track.uuid] = packet.timestamp
        if one.type == one.TYPE_SLICE_END:
            stack.pop().end = packet.timestamp
            continue
        new = _slice_of(packet, tables)
        new.parent = stack[-1] if stack else None
        timeline.slices.append(new)
        starts.update(dict.fromkeys(one.flow_ids, new.name))
        ends.update(dict.fromkeys(one.terminating_flow_ids, new.name))
        if one.type == one.TYPE_SLICE_BEGIN:
            stack.append(new)
    timeline.arrows = _pair(starts, ends)
    return timeline
