"""Parses a trace with Perfetto's own schema, checks that its slices nest, and prints it as JSON."""

import json
import sys
from collections import defaultdict
from pathlib import Path

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
tracks, stacks, slices, counters = {}, defaultdict(list), [], defaultdict(list)
for packet in trace.packet:
    track, event = packet.track_descriptor, packet.track_event
    for message in [packet, track, track.thread, track.process, event, *event.debug_annotations]:
        assert len(UnknownFieldSet(message)) == 0, packet
    assert packet.trusted_packet_sequence_id
    if packet.HasField("track_descriptor"):
        tracks[track.uuid] = "thread" if track.thread.tid else track.name
        continue
    name, stack = tracks[event.track_uuid], stacks[event.track_uuid]
    if event.type == TrackEvent.TYPE_COUNTER:
        counters[name].append(event.double_counter_value)
    elif event.type == TrackEvent.TYPE_SLICE_END:
        ended = stack.pop()
        ended["end"] = packet.timestamp
        assert ended["start"] <= ended["end"], ended
    else:
        slices.append(
            {
                "track": name,
                "name": event.name,
                "start": packet.timestamp,
                "depth": len(stack),
                "from": list(event.flow_ids),
                "to": list(event.terminating_flow_ids),
                "args": {it.name: getattr(it, it.WhichOneof("value")) for it in event.debug_annotations},
            }
        )
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stack.append(slices[-1])
json.dump({"slices": slices, "counters": counters}, sys.stdout)
