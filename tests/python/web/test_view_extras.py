from browsing import details, press, settle
from playwright.sync_api import expect

PROGRAM = """
import asyncio
async def fetch(address):
    return "as it ran"
async def main():
    await asyncio.create_task(fetch("<img src=x onerror=alert(1)>"), name="downloader")
asyncio.run(main())
print("all fetched")
"""


def test_values_tasks_messages_and_kept_source_are_shown(tab, tracewick, view):
    program = tracewick.folder / "job.py"
    program.write_text(PROGRAM)
    extras = ("--extras", "args,tasks,print,source", "--include", "job.py")
    tracewick("run", "-o", "job.wick", *extras, "job.py")
    program.unlink()
    with tab.expect_response(lambda response: "/layout" in response.url) as layout:
        tab.goto(view("job.wick").url)
    assert "task downloader" in layout.value.text()
    settle(tab)

    tab.get_by_role("searchbox", name="Search").fill('"fetch" job.py:3')
    expect(tab.get_by_text("1 match", exact=True)).to_be_visible()
    press(tab, "Enter")
    expect(details(tab)).to_contain_text("'<img src=x onerror=alert(1)>'")
    expect(details(tab).locator("pre")).to_contain_text("as it ran")
    assert tab.locator("img").count() == 0

    tab.get_by_role("searchbox", name="Search").fill("print")
    press(tab, "Enter")
    expect(details(tab)).to_contain_text("all fetched")
