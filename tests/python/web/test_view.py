import http.client
import json
import re
import signal
import socket
from urllib.parse import urlencode, urlsplit

from browsing import details, on_screen, press, settle, training
from gpu_trace import GpuTrace
from playwright.sync_api import expect

PROGRAM = """
import tracewick
def leaf(): pass
def needle():
    return "</pre><img src=x onerror=alert(1)>"
for step in range(10):
    for at in range(30_000):
        leaf()
        if (step, at) == (7, 12_345):
            needle()
    tracewick.step()
"""


def get(server, route="/", token=True, host=None, **values):
    parts = urlsplit(server.url)
    connection = http.client.HTTPConnection("127.0.0.1", parts.port, timeout=60)
    query = "&".join([parts.query] * token + [urlencode(values)])
    connection.request("GET", f"{route}?{query}", headers={"Host": host or parts.netloc})
    response = connection.getresponse()
    return response.status, response.read().decode()


def has_color(tab, color):
    return tab.locator(".lanes canvas").evaluate(
        """(canvas, color) => new Uint32Array(canvas.getContext("2d")
            .getImageData(0, 0, canvas.width, canvas.height).data.buffer).includes(color)""",
        int.from_bytes(bytes.fromhex(f"{color}ff"), "little"),
    )


def test_one_call_among_many_is_found_with_its_source(tab, tracewick, view):
    (tracewick.folder / "job.py").write_text(PROGRAM)
    tracewick("run", "-o", "job.wick", "job.py")
    server = view("job.wick")
    sizes = []
    tab.on("response", lambda r: "/picture" in r.url and sizes.append(r.headers["content-length"]))
    tab.goto(server.url)
    settle(tab)
    tab.get_by_role("searchbox", name="Search").fill("leaf")
    expect(tab.get_by_text("300,000 matches")).to_be_visible()
    tab.get_by_role("searchbox", name="Search").fill("needle")
    expect(tab.get_by_text("1 match", exact=True)).to_be_visible()
    press(tab, "Enter")
    expect(details(tab)).to_contain_text("job.py:4")
    expect(details(tab).locator("pre")).to_contain_text('"</pre><img src=x onerror=alert(1)>"')
    assert tab.locator("img").count() == 0

    press(tab, "Escape", "Escape")
    expect(details(tab).get_by_role("heading")).to_have_count(0)
    tab.keyboard.press("4")
    tab.get_by_role("searchbox", name="Filter").fill("job.py")
    tab.get_by_role("button", name="needle").click()
    expect(tab.get_by_role("searchbox", name="Search")).to_have_value('"needle" job.py:4')
    expect(details(tab).get_by_role("heading")).to_contain_text("needle")
    # Far enough out to see its neighbour, however long the first call of a function took.
    tab.keyboard.type("s" * 14)
    settle(tab)
    press(tab, "ArrowLeft")
    expect(details(tab).get_by_role("heading")).to_contain_text("leaf")
    press(tab, "ArrowUp")
    expect(details(tab).get_by_role("heading")).to_contain_text("<module>")
    press(tab, "ArrowUp")
    # On a busy machine, an import at start-up takes long enough to get a lane.
    heading = details(tab).get_by_role("heading")
    expect(heading).not_to_contain_text("<module>")
    if "Import" in heading.inner_text():
        press(tab, "ArrowUp")
    expect(details(tab).get_by_role("heading")).to_contain_text(re.compile(r"[Ss]tep \d"))
    assert max(map(int, sizes)) < 300_000, "more than the visible was sent"
    assert all(url.startswith(server.url.partition("?")[0]) for url in tab.requests)


def test_a_finding_leads_to_its_place_and_an_arrow_to_a_launch(tab, tracewick, view):
    tab.goto(view(training().write(tracewick.folder)).url)
    details(tab).get_by_role("button", name="The loop waits for its DataLoader").click()
    expect(on_screen(tab)).to_have_text("34.8 ms")
    settle(tab)

    # Under the process's header, the steps and then the stream.
    canvas = tab.locator(".lanes canvas")
    canvas.click(position={"x": 800, "y": 40})
    expect(details(tab).get_by_role("heading")).to_contain_text("Step 4")
    press(tab, "Escape", "Escape")
    assert not has_color(tab, "c4510a")
    canvas.click(position={"x": 1200, "y": 66})
    expect(details(tab)).to_contain_text("Full namevoid gemm<float>(float*)")
    settle(tab)
    assert has_color(tab, "c4510a")
    press(tab, "l")
    expect(details(tab).get_by_role("heading")).to_contain_text("cudaLaunchKernel")
    press(tab, "ArrowUp")
    expect(details(tab)).to_contain_text("Input Dims[[4,16]]")

    press(tab, "0", "w")
    expect(on_screen(tab)).to_have_text("40.0 ms")
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, -100)
    expect(on_screen(tab)).to_have_text("22.0 ms")
    tab.keyboard.up("Control")
    press(tab, "0", "w", "a", "a", "a", "a", "a", "Escape")
    canvas.drag_to(
        canvas, source_position={"x": 1300, "y": 350}, target_position={"x": 300, "y": 350}
    )
    settle(tab)
    canvas.click(position={"x": 800, "y": 40})
    expect(details(tab).get_by_role("heading")).to_contain_text("Step 4")


def test_the_server_needs_its_token_and_its_own_host_and_serves_no_file(tracewick, view):
    path = training().write(tracewick.folder)
    server, other = view(path), view(path)
    port = urlsplit(server.url).port
    assert re.search(rf"ssh -N -L {port}:127\.0\.0\.1:{port} \S", server.lines[1])
    assert len(token := server.url.partition("token=")[2]) >= 32 and token not in other.url
    with open("/proc/net/tcp") as sockets:
        listening = [line.split()[1] for line in sockets if line.split()[3] == "0A"]
    assert [one for one in listening if one.endswith(f":{port:04X}")] == [f"0100007F:{port:04X}"]

    assert get(server)[0] == get(server, host="localhost:9")[0] == 200
    for route in ("/", "/layout", "/report", "/export"):
        assert get(server, route, token=False)[0] == 403
        assert get(server, f"{route}?{urlsplit(other.url).query}&", token=False)[0] == 403
        assert get(server, route, host=f"localhost.example:{port}")[0] == 403
    for route in ("/rank0.json", f"/{path}", "/../rank0.json", "/static/main.js"):
        assert get(server, route)[0] == 404
    assert get(server, "/picture", lanes=99, start=0, end=1, resolution=0)[0] == 400
    assert get(server, "/slice", lane=-1, row="x")[0] == 400
    assert get(server, "/picture", lanes=0, start=2**62, end=-(2**62), resolution=2**62)[0] == 200

    assert get(server, "/report")[0] == 200
    server.send_signal(signal.SIGINT)
    assert server.wait(timeout=60) == 0


def test_a_trace_can_show_only_the_definition_that_it_names(tracewick, view):
    text = "KEY = 1\ndef forward():\n    pass\n"
    for name in ("model.py", "notes.txt"):
        (tracewick.folder / name).write_text(text)
    (tracewick.folder / "link.py").symlink_to("notes.txt")
    trace = GpuTrace()
    places = ["model.py(2)", "model.py(1)", "notes.txt(2)", "link.py(2)", "gone.py(2)"]
    for at, place in enumerate(places):
        trace.host("python_function", f"{tracewick.folder}/{place}: forward", at, at + 1)
    server = view(trace.write(tracewick.folder))
    answers = [
        get(server, "/slice", lane=0, row=0, start=1000 * at, end=1000 * at) for at in range(5)
    ]
    sources = [json.loads(body)["source"] for _, body in answers]
    assert sources == [["def forward():", "    pass", ""], [], [], [], []]


def test_unusable_input_and_a_taken_port_are_explained(tracewick):
    result = tracewick("view", "absent.wick", status=1)
    assert "absent.wick" in result.stderr and result.stdout == ""
    (tracewick.folder / "notes.json").write_text("not a trace")
    assert "notes.json" in tracewick("view", "notes.json", status=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = (training().write(tracewick.folder), "--port", taken.getsockname()[1])
        assert "Give another --port" in tracewick("view", *arguments, status=1).stderr
