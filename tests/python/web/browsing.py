"""What the tests in a browser share."""

from gpu_trace import GpuTrace
from playwright.sync_api import expect

# Chromium makes no request of its own, and can reach nothing but loopback.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-gpu",
]
STEP_US = 10_000
SLOW_STEP = 4


def launch(playwright, path):
    return playwright.chromium.launch(executable_path=path, args=QUIET)


def settle(tab):
    expect(tab.get_by_role("application", name="Timeline")).to_have_attribute("aria-busy", "false")


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)
        settle(tab)


def details(tab):
    return tab.get_by_role("region", name="Details")


def on_screen(tab):
    return tab.get_by_label("Time on screen")


def training(rank=0, forward_us=3000):
    """Six steps of 10 ms, but for one of 30 ms that waits for data. Each launches one kernel."""
    trace, now = GpuTrace(rank), 1000
    for step in range(6):
        wait = 20_500 if step == SLOW_STEP else 500
        trace.step(step, now, now + wait + 6500 + forward_us)
        trace.host("user_annotation", "enumerate(DataLoader)#__next__", now, now + wait)
        now += wait
        trace.host("python_function", "model.py(3): forward", now, now + forward_us)
        trace.host("cpu_op", "aten::mm", now + 100, now + 2000, **{"Input Dims": [[step, 16]]})
        trace.kernel("void gemm<float>(float*)", now + 200, now + 300, now + 9000)
        trace.host("cpu_op", "aten::add", now + forward_us, now + forward_us + 700)
        now += forward_us + 6500
    return trace
