"""Small traces that between them use all that the readers know. Each is a list of files' bytes.

The tests damage them, and the fuzzers start from them.
"""

import gzip
import json

import torch_log as log
import wick_file as wick
from gpu_trace import AUTOGRAD, GpuTrace
from nccl_job import NcclJob
from wick_file import begin, end, set_time, typed

STEP = 100_000
NAMES = [
    (b"train", wick.CALL, b"job.py"),
    (b"aten::mm", wick.OPERATOR),
    (b"forward", wick.ANNOTATION),
    (b"memory allocated (cpu)", wick.COUNTER),
    (b"float", wick.TEXT),
    (b"cudaLaunchKernel", wick.RUNTIME),
    (b"gemm", wick.KERNEL),
    (b"ncclDevKernel_AllReduce", wick.KERNEL),
    (b"Memcpy HtoD (Pageable -> Device)", wick.COPY),
    (b"cudaStreamSynchronize", wick.RUNTIME),
    (b"Stream Sync", wick.SYNC),
    (b"next", wick.DATA_WAIT),
]
DEFINED = [wick.name(number + 1, *fields) for number, fields in enumerate(NAMES)]


def rank_of_job(rank, steps=6, host=b"host", ended=True):
    """Rank 1 is late for each collective."""
    events, calls = [wick.segment(0), begin(1)], []
    for number in range(steps):
        start, late = number * STEP, 1000 + 70_000 * (rank == 1)
        events += [set_time(start), begin(12), set_time(start + late), end()]
        calls.append(wick.collective(number + 1, start + late))
        times = (start + late + 10, start + late + 20, start + 80_000)
        if ended or number + 1 < steps:
            calls += [wick.progress(number + 1, time, event) for event, time in enumerate(times)]
    calls.append(wick.collective(steps + 1, steps * STEP, 10 + rank, peer=1 - rank))
    marks = [wick.step(number, (number + 1) * STEP) for number in range(steps)]
    if not ended:
        marks.append(typed(22, "QIi", steps * STEP, rank + 1, 1, tail=b"ValueError at job.py:3"))
    return wick.recording(
        (wick.EVENTS, *events),
        (wick.DEFINITIONS, DEFINED[0], DEFINED[11], wick.group(0, 1, 2)),
        (wick.COLLECTIVES, *calls),
        (wick.MILESTONES, *marks),
        pid=rank + 1,
        rank=rank,
        host=host,
        ended=ended,
    )


def gpu_recording():
    def call(name, time, link):
        return typed(26, "qqQIIB", time, time + 500, link, name, 1, 0)

    events, device = [wick.segment(0), begin(1)], []
    for number in range(3):
        at, link = number * STEP + 1000, 10 * number
        events += [set_time(at), begin(2), typed(10, "IHHqq", 5, 2, 0, 4, 8), end(4000)]
        device += [
            *(call(name, at + 1000 * n, link + n) for n, name in enumerate((6, 6, 6, 10), 1)),
            typed(28, "qqQIII3I4HI", at + 2000, at + 9000, link + 1, 7, 0, 7, *[2] * 8),
            typed(27, "qqQIIIQ", at + 3000, at + 20_000, link + 2, 8, 0, 20, 0),
            typed(27, "qqQIIIQ", at + 9000, at + 9500, link + 3, 9, 0, 7, 4096),
            typed(27, "qqQIIIQ", at + 4000, at + 9600, link + 4, 11, 0, 7, 0),
        ]
    return wick.recording(
        (wick.EVENTS, *events),
        (wick.DEVICE, *device),
        (wick.DEFINITIONS, *DEFINED, wick.group(0, 1, 2)),
        (wick.COLLECTIVES, wick.collective(1, 2900, on_device=True), wick.progress(1, 3600, 0)),
        (wick.MILESTONES, *(wick.step(number, (number + 1) * STEP) for number in range(3))),
        rank=0,
    )


def long_recording():
    """Its ring has wrapped, and it has notes, tasks, ranges and a compilation."""
    facts = [b"id\0000/1", b"function\0f", b"cache\0hit", b"saved_ns\0009", b"break 0\0print"]
    return wick.recording(
        (
            wick.EVENTS,
            *(wick.segment(5000, 3, 2, [1, 1]), typed(2, "", tail=b"main"), typed(7, "QI", 9, 3)),
            *(begin(1, 5), typed(46, "Q", 1, tail=b"Task-1"), typed(44, "", tail=b"arg_x\0001\0")),
            *(typed(8, "I", 3), typed(45, "", tail=b"text\0hi\0"), end(50), typed(4, "IB", 2, 2)),
            *(typed(5, "QI", 8, 3), typed(9, "dI", 4096, 4), typed(11, "QQII", 10, 5020, 2, 2)),
            *(wick.segment(6000, 4, 3, [1, 1, 2]), end(10), typed(6, "Q", 8), end(10)),
            *(wick.segment(9000, 9, 1, [1]), begin(2, 10)),
        ),
        (wick.DEFINITIONS, *DEFINED[:4]),
        (wick.TOTALS, typed(40, "I6Q", 1, 5, 900, 400, 7, 500, 500)),
        (
            wick.MILESTONES,
            *(typed(13, "Qqq", 8000, 8100, 0), typed(41, "QI", 100, 1), wick.step(7, 5500)),
            *(typed(42, "QB", 7000, 2), typed(42, "QB", 8000, 0), wick.step(8, 9005)),
            typed(43, "qq", 5000, 6000, tail=b"slow step"),
        ),
        (
            wick.PREPARATION,
            typed(15, "QIIIB", 10, 1, 0, 1, 1, tail=b"torch"),
            typed(15, "QIIIB", 20, 2, 0, 1, 2, tail=b"load"),
            typed(15, "QIIIB", 5100, 3, 1, 1, 0, tail=b"dynamo"),
            typed(15, "QIIIB", 5200, 4, 1, 1, 0, tail=b"inductor_compile"),
            *(typed(16, "QI", 6000 - 100 * number, number) for number in (1, 3, 4)),
            *(typed(17, "I", 1, tail=fact) for fact in facts),
        ),
        ended=False,
    )


def recordings():
    return [
        [gpu_recording()],
        [long_recording()],
        [rank_of_job(0), rank_of_job(1, host=b"other")],
        [rank_of_job(0, 3, ended=False), rank_of_job(1, 2, ended=False)],
    ]


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def kineto_gpu():
    trace = GpuTrace()
    for number, at in enumerate((0, 100)):
        trace.step(number, at, at + 100)
        trace.host("python_function", "job.py(3): train", at, at + 90)
        trace.host("cpu_op", "aten::mm", at + 1, at + 9, **{"Input Dims": [[2, 3]]})
        trace.kernel("gemm", at + 2, at + 5, at + 30, tid=AUTOGRAD if number else 100)
    link = trace.call("cudaMemcpyAsync", 140, 145)
    trace.device("Memcpy DtoH (Device -> Pageable)", 141, 144, link, 8, "gpu_memcpy", bytes=8)
    link = trace.call("cudaStreamWaitEvent", 150, 151)
    waits = {"wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": 2}
    trace.device("Stream Wait Event", 150, 151, link, 8, "cuda_sync", **waits)
    trace.call("cudaDeviceSynchronize", 160, 170)
    return compact({"baseTimeNanoseconds": wick.EPOCH, "traceEvents": trace.events})


def nccl_job():
    job = NcclJob(2)
    for _ in job.steps(3):
        job.python(1, "load", 500)
        job.collective()
    info = {"world_size": 2, "pg_config": [{"pg_name": "0", "ranks": [0, 1]}]}
    return [
        compact({"distributedInfo": info | {"rank": rank}, "traceEvents": events})
        for rank, events in enumerate(job.events)
    ]


PHASES = rb"""[
{"ph":"M","name":"process_name","pid":"app","args":{"name":"GPU 0"}},
{"ph":"M","name":"thread_name","pid":1,"tid":"stream 2","args":{"name":"w\u00e9\ud83d\ude00"}},
{"ph":"B","name":"a","pid":1,"tid":2,"ts":1.5,"args":{"x":[1,{"y":null}],"rank":3}},
{"ph":"X","cat":"FEE","name":"f (C:\dir\a.py:7)","pid":1,"tid":2,"ts":2e0,"dur":"1"},
{"ph":"E","pid":1,"tid":2,"ts":4,"args":{"z":a b}},
{"ph":"b","cat":"c","name":"say "hi"","id2":{"local":"0x1"},"pid":1,"ts":5},
{"ph":"e","cat":"c","id2":{"local":"0x1"},"pid":1,"ts":6},
{"ph":"C","name":"n","id":1,"pid":1,"ts":7,"args":{"value":1,"other":"nan"}},
{"ph":"i","name":"[memory]","pid":1,"ts":8,"args":{"Device Type":1,"Bytes":8}},
{"ph":"X","cat":"cpu_op","name":"c10d::send","pid":1,"ts":9,"dur":1,
 "args":{"Input Dims":[[4]],"Concrete Inputs":["","","1","0"]}},
{"ph":"X","cat":"user_annotation","name":"gloo:send","pid":1,"ts":10,"dur":1},
{"ph":"X","cat":"user_annotation","name":"Optimizer.step#SGD.step","pid":1,"ts":12,"dur":1},
]"""


def chrome_traces():
    return [
        [kineto_gpu()],
        nccl_job(),
        [PHASES],
        [gzip.compress(PHASES, mtime=0)],
        [PHASES[:260].decode().encode("utf-16")],
    ]


def rocprof_traces():
    def timed(start, length, link, **more):
        times = {"start_timestamp": start, "end_timestamp": start + length}
        return {"thread_id": 9, "correlation_id": {"internal": link}} | times | more

    sizes = {"workgroup_size": {"x": 64, "y": 1, "z": 1}, "grid_size": {"x": 130, "y": 1, "z": 1}}
    where = {"agent_id": {"handle": 71}, "queue_id": {"handle": 16}} | sizes
    copy = {"dst_agent_id": {"handle": 70}, "src_agent_id": {"handle": 71}, "bytes": 16}
    process = {
        "metadata": {"pid": 9, "command": ["/bin/app"], "node": {"hostname": "host"}},
        "agents": [{"id": {"handle": 71}, "type": 2, "logical_node_type_id": 3}],
        "strings": {
            "marker_api": [{"key": 6, "value": "ProfilerStep#1"}],
            "buffer_records": [
                {"operations": ["hipDeviceSynchronize", "hipLaunchKernel"]},
                {"operations": ["MEMORY_COPY_DEVICE_TO_HOST"]},
            ],
        },
        "kernel_symbols": [
            {"kernel_id": 0, "formatted_kernel_name": "gemm() [clone .kd]"},
            {"kernel_id": 1, "kernel_name": "ncclDevKernel_AllReduce.kd"},
        ],
        "buffer_records": {
            "kernel_dispatch": [
                timed(30 + 5 * n, 10, n, dispatch_info=where | {"kernel_id": n}) for n in (0, 1)
            ],
            "hip_api": [timed(10 * n, 8, n, kind=0, operation=int(n < 2)) for n in (0, 1, 2)],
            "marker_api": [timed(1, 90, 6)],
            "memory_copy": [timed(50, 9, 7, kind=1, operation=0, stream_id={"handle": 2}, **copy)],
        },
    }
    return [[compact({"rocprofiler-sdk-tool": [process]})]]


def torch_logs():
    def artifact(name, text, **more):
        return log.record("artifact", {"name": name}, text, **more)

    code = 'def forward(self, s0: "Sym(s0)", L_x_: "f32[s0, 4]"):'
    inputs = (
        log.record("describe_tensor", {"id": 0, "size": [2, 4]}),
        log.record("describe_source", {"id": 0, "source": "L['x']"}),
        log.record("dynamo_output_graph", {"sizes": {"l_x_": ["s0", 4]}}, code),
    )
    broken = "Graph break in user code at m.py:5\nReason: Unsupported: print\nUser code traceback"
    cached = log.event("i", "fx_graph_cache_hit", 4, {"time_saved_ns": 5})
    failure = {"fail_type": "<class 'a.Failed'>", "fail_reason": "backend raised:\nno"}
    old = {"co_name": "f", "entire_frame_compile_time_s": 0.5, "restart_reasons": ["print"]}
    caller = [{"line": 9, "name": "main", "filename": 0}]
    standalone = log.record("aot_inference_graph", {}, code, None, at=52, stack=caller)
    texts = [
        log.frame(0, 10, *inputs, log.stage("inductor_compile", 2, 8, cached), rank=0),
        log.frame(0, 5, artifact("dynamo_graph_break_reason", broken), metrics=failure)
        + log.frame(6, 9, artifact("recompile_reasons", "0/0: size", graph="0/1"), graph="0/1"),
        log.record("compilation_metrics", old)
        + log.record("compilation_metrics", {"co_name": "torch_dynamo_resume_in_f_at_5"}, at=1)
        + log.record("bwd_compilation_metrics", {"duration_us": 7}, at=2, pid=78, rank=1)
        + log.stage("inductor_compile", 50, 60, standalone, graph=None),
    ]
    return [[text.encode()] for text in texts] + [[text.encode() for text in texts[:2]]]
