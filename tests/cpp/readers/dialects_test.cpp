#include <gtest/gtest.h>

#include "readers/imported.hpp"

namespace tracewick::readers {
namespace {

TEST(Dialects, KinetoToday) {
  EXPECT_EQ(listing(R"x({"distributedInfo": {"rank": 3}, "traceEvents": [
{"ph":"X","cat":"kernel","name":"gemm","pid":0,"tid":7,"ts":5,"dur":2,
 "args":{"External id":9,"device":1,"correlation":4,"grid":[2, 1, 1],"blocks per SM":inf}},
{"ph":"f","cat":"ac2g","name":"ac2g","id":4,"pid":0,"tid":7,"ts":5}, {},
{"ph":"X","cat":"cuda_runtime","name":"launch","pid":9,"tid":9,"ts":2,"dur":1,"args":{"correlation":4}},
{"ph":"X","cat":"cpu_op","name":"aten::mm","pid":9,"tid":"9","ts":2,"dur":2,
 "args":{"Input Dims":[[2, 3], []],"Ev Idx":1}},
{"ph":"X","cat":"python_function","name":"a(b).py(12): f","pid":9,"tid":9,"ts":1,"dur":8},
{"ph":"X","cat":"python_function","name":"<built-in method pop of list object at 0x7f>","pid":0,"tid":0,"ts":1,"dur":0},
{"ph":"i","name":"[memory]","pid":9,"tid":9,"ts":3,
 "args":{"Total Allocated":512,"Bytes":4,"Device Type":1,"Device Id":1}},
{"ph":"X","cat":"overhead","name":"Buffer","pid":-1,"tid":0,"ts":4,"dur":1},
{"ph":"M","name":"process_name","pid":9,"args":{"name":"python"}},
{"ph":"M","name":"process_name","pid":5,"args":{"name":"unused"}},
{"ph":"M","name":"thread_name","pid":9,"tid":9,"args":{"name":"main"}},
{"ph":"X","cat":"Trace","name":"PyTorch Profiler (0)","pid":"Spans","tid":"P","ts":0,"dur":99},
{"ph":"i","name":"Record Window End","pid":"","tid":"","ts":99}
], "baseTimeNanoseconds": 1000000})x"),
            R"x(
process 9 rank 3 'python'
  thread 0
    1001000..1001000 python_function <built-in method pop of list object>
  thread 9 'main'
    1001000..1009000 python_function f @a(b).py:12
    1002000..1004000 cpu_op aten::mm Input Dims=[[2,3],[]]
    1002000..1003000 cuda_runtime launch link=4
    1003000..1003000 counter memory allocated (cuda:1) = 512
  gpu 1/7 'stream 7'
    1005000..1007000 kernel gemm link=4 device=1 grid=[2,1,1] blocks per SM='inf'
  loose 0 'profiler overhead'
    1004000..1005000 overhead Buffer
)x");
}

TEST(Dialects, Kineto2021) {
  EXPECT_EQ(listing(R"x([
{"ph":"X","cat":"Operator","name":"ProfilerStep#2","pid":9,"tid":"9","ts":1,"dur":9},
{"ph":"X","cat":"Operator","name":"add","pid":9,"tid":"9","ts":1,"dur":9,"args":{"Input dims":[[1]]}},
{"ph":"i","name":"[memory]","pid":9,"tid":9,"ts":4,"args":{"Device Type":0,"Bytes":-3}},
{"ph":"i","name":"[memory]","pid":9,"tid":9,"ts":3,"args":{"Device Type":0,"Bytes":8}},
{"ph":"X","cat":"Memcpy","name":"copy","pid":0,"tid":"stream 7","ts":"5","dur":"1","args":{"correlation":0}}
])x"),
            R"x(
process 9
  thread 9
    1000..10000 user_annotation ProfilerStep#2
    1000..10000 cpu_op add Input Dims=[[1]]
    3000..3000 counter memory growth (cpu) = 8
    4000..4000 counter memory growth (cpu) = 5
  gpu 0/7 'stream 7'
    5000..6000 gpu_memcpy copy link=9007199254740991
)x");
}

TEST(Dialects, VizTracerWritesChildrenFirst) {
  EXPECT_EQ(listing(R"x([
{"pid":1,"tid":1,"ts":1,"dur":2,"name":"builtins.len","ph":"X","cat":"FEE"},
{"pid":1,"tid":1,"ts":1,"dur":2,"name":"A.f (C:\\my (old)\\a.py:7)","ph":"X","cat":"fee"}])x"),
            R"x(
process 1
  thread 1
    1000..3000 python_function A.f @C:\my (old)\a.py:7
    1000..3000 python_function builtins.len
)x");
}

TEST(Dialects, ChromePhases) {
  EXPECT_EQ(listing(R"x([
{"ph":"E","pid":1,"tid":2,"ts":6,"args":{"result":"\ud83d\ude00"}},
{"ph":"E","pid":1,"tid":2,"ts":0},
{"ph":"B","cat":"a,b","name":"never ends","pid":1,"tid":2,"ts":1},
{"ph":"B","name":"work","pid":1,"tid":2,"ts":2,"args":{"n":1,"correlation":5}},
{"ph":"b","cat":"net","name":"get","id2":{"local":"0x1"},"pid":1,"tid":2,"ts":3},
{"ph":"b","cat":"net","name":"get","id":"0x2","pid":1,"tid":2,"ts":4},
{"ph":"e","cat":"net","name":"get","id2":{"local":"0x1"},"pid":1,"tid":3,"ts":5},
{"ph":"e","cat":"net","name":"get","id":"0x2","pid":7,"tid":3,"ts":9},
{"ph":"C","name":"heap","pid":1,"ts":3,"args":{"used":4,"value":"6"}},
{"ph":"I","name":"tick","pid":1,"tid":"worker","ts":7},
{"ph":"X","name":"backwards","pid":1,"tid":18446744073709551615,"ts":8,"dur":-1},
{"ph":"O","name":"snapshot","id":1,"pid":1,"ts":3}, {"ph":"X","name":"no time"},
])x"),
            R"x(
process 1
  thread -1
    8000..8000 other backwards
  thread 2
    1000..9000 a,b never ends open
    2000..6000 other work link=5 n=1 result='😀'
  thread 1000000000 'worker'
    7000..7000 other tick instant
  loose 0 'async'
    3000..5000 net get
    4000..9000 net get
  loose 0 'counters'
    3000..3000 counter heap used = 4
    3000..3000 counter heap = 6
loss bad_durations 1
loss damaged_events 1
loss unmatched_ends 1
loss unsupported_events 1
)x");
}

TEST(Dialects, DevicesGoToTheirRankOrElseToTheClosestLauncher) {
  EXPECT_EQ(listing(R"x([
{"ph":"X","cat":"cuda_runtime","name":"l","pid":10,"ts":1,"dur":1,"args":{"correlation":1}},
{"ph":"X","cat":"cuda_runtime","name":"l","pid":11,"ts":50,"dur":1,"args":{"correlation":1}},
{"ph":"X","cat":"kernel","name":"k","pid":0,"ts":52,"dur":1,"args":{"correlation":1,"device":1}},
{"ph":"X","cat":"kernel","name":"k","pid":2,"ts":3,"dur":1,"args":{"correlation":1,"device":1}},
{"ph":"X","cat":"kernel","name":"k","pid":3,"ts":3,"dur":1,"args":{"rank":5}}])x"),
            R"x(
process 10
  thread 0
    1000..2000 cuda_runtime l link=1
  gpu 2/0 'stream 0'
    3000..4000 kernel k link=1 device=1
process 11
  thread 0
    50000..51000 cuda_runtime l link=1
  gpu 1/0 'stream 0'
    52000..53000 kernel k link=1 device=1
process 3 rank 5
  gpu 3/0 'stream 0'
    3000..4000 kernel k rank=5
)x");
}

TEST(Dialects, OtherAccelerators) {
  EXPECT_EQ(listing(R"x([
{"ph":"X","cat":"mtia_runtime","name":"run","pid":865,"tid":865,"ts":1,"dur":1,"args":{"correlation":2}},
{"ph":"X","cat":"mtia_ccp_events","name":"pe","pid":17,"tid":4,"ts":2,"dur":1,"args":{"correlation":2}},
{"ph":"B","name":"Exec","pid":0,"tid":8,"ts":1,"attr":{"TS5":1}},
{"ph":"E","name":"Exec","pid":0,"tid":8,"ts":2,"attr":{"TS5":1}},
{"ph":"M","name":"process_name","pid":"2","args":{"name":"GPU2"}},
{"ph":"X","name":"copy","pid":"2","tid":"0","ts":"1","dur":"1"}])x"),
            R"x(
process 865
  thread 865
    1000..2000 cuda_runtime run link=2
  gpu 0/8 'stream 8'
    1000..2000 other Exec TS5=1
  gpu 2/0 'stream 0'
    1000..2000 other copy
  gpu 17/4 'stream 4'
    2000..3000 mtia_ccp_events pe link=2
)x");
}

TEST(Dialects, Rocprofv3) {
  EXPECT_EQ(listing(R"x({"rocprofiler-sdk-tool": [{
"metadata": {"pid": 9, "command": ["/bin/app", "-x"]},
"agents": [{"id":{"handle":70},"type":1}, {"id":{"handle":71},"type":2,"logical_node_type_id":3}],
"strings": {"marker_api": [{"key": 6, "value": "epoch"}], "buffer_records": [
  {"kind":"HIP","operations":["hipFree","hipLaunchKernel"]},
  {"kind":"MEMORY_COPY","operations":["MEMORY_COPY_DEVICE_TO_HOST"]}]},
"kernel_symbols": [{"kernel_id":8,"kernel_name":"_Z1f.kd","formatted_kernel_name":"f() [clone .kd]"}],
"buffer_records": {
"kernel_dispatch": [{"correlation_id":{"internal":5,"external":0},"start_timestamp":30,"end_timestamp":40,
  "dispatch_info":{"agent_id":{"handle":71},"queue_id":{"handle":16},"kernel_id":8,
  "workgroup_size":{"x":64,"y":1,"z":1},"grid_size":{"x":130,"y":1,"z":1}},"stream_id":{"handle":0}}],
"hip_api": [{"kind":0,"operation":1,"thread_id":9,"correlation_id":{"internal":5},"start_timestamp":10,"end_timestamp":20,
  "args":[{"type":"int","name":"a","value":"1"},{"type":"int","name":"b","value":"2"}],"retval":{"uint64_t_retval":0}}],
"marker_api": [{"thread_id":9,"correlation_id":{"internal":6},"start_timestamp":1,"end_timestamp":90},
  {"thread_id":9,"correlation_id":{"internal":6,"external":0,"ancestor":4},"start_timestamp":5,"end_timestamp":5}],
"memory_copy": [{"kind":1,"operation":0,"correlation_id":{"internal":7},"start_timestamp":50,"end_timestamp":60,
  "dst_agent_id":{"handle":70},"src_agent_id":{"handle":71},"bytes":16,"stream_id":{"handle":2}}],
"scratch_memory": [{}], "hsa_api": []}}]})x"),
            R"x(
process 9 'app'
  thread 9
    1..90 user_annotation epoch
    5..5 user_annotation epoch instant
    10..20 cuda_runtime hipLaunchKernel link=5
  gpu 3/2 'stream 2'
    50..60 gpu_memcpy Memcpy DtoH (Device -> Host) link=7 bytes=16
  gpu 3/16 'queue 16'
    30..40 kernel f() link=5 grid=[3,1,1] block=[64,1,1]
loss unsupported_events 1
)x");
}

TEST(Dialects, TheOutermostOptimizerEndsAStep) {
  const auto part = read(R"x([
{"ph":"X","cat":"user_annotation","name":"Optimizer.step#Adam.step","pid":1,"ts":5,"dur":1},
{"ph":"X","cat":"user_annotation","name":"Optimizer.step#Adam.step","pid":1,"ts":7,"dur":1},
{"ph":"X","cat":"user_annotation","name":"Optimizer.step#Zero.step","pid":1,"ts":4,"dur":5},
{"ph":"X","cat":"user_annotation","name":"Optimizer.step#Zero.step","pid":1,"ts":14,"dur":5},
{"ph":"X","cat":"gpu_user_annotation","name":"ProfilerStep#1","pid":0,"ts":2,"dur":9}])x");
  std::vector<trace::Step> expected{{0, {2000, 9000}}, {1, {9000, 19000}}};
  expected[0].has_new_optimizer = true;
  EXPECT_EQ(part->processes.at(0).steps.list, expected);
}

}  // namespace
}  // namespace tracewick::readers
