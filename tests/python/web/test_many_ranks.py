from browsing import details, on_screen, press, settle
from nccl_job import NcclJob
from playwright.sync_api import expect

RANKS, LATE = 200, 151


def test_a_late_rank_stands_out_among_many_on_hosts_with_other_clocks(tab, tracewick, view):
    job = NcclJob(RANKS)
    for _ in job.steps(5):
        for rank in range(RANKS):
            job.python(rank, "forward", 1000)
        job.python(LATE, "decode", 4000)
        job.collective()
    ahead = dict.fromkeys(range(RANKS // 2, RANKS), (3_000_000, 0))
    tab.goto(view(job.write(tracewick.folder / "job", ahead)).url)
    settle(tab)
    press(tab, "0")
    expect(on_screen(tab)).to_have_text("25.5 ms")

    details(tab).get_by_role("button", name=f"for rank {LATE}, which was in").click()
    settle(tab)
    expect(tab.get_by_label("Go to a process")).to_have_value(f"Rank {LATE} · pid 100")
    tab.locator(".lanes canvas").click(position={"x": 800, "y": 40})
    expect(details(tab)).to_contain_text(f"Rank {LATE}, Steps")
    press(tab, "]")
    expect(tab.get_by_label("Go to a process")).to_have_value(f"Rank {LATE + 1} · pid 100")

    tab.keyboard.press("1")
    expect(tab.get_by_role("region", name="Stragglers")).to_contain_text("decode")
    cells = tab.get_by_role("application", name="Waiting by rank and step").locator("i")
    heats = cells.evaluate_all(
        "all => all.map(i => parseFloat(i.style.getPropertyValue('--heat')))"
    )
    assert [at // 5 for at, heat in enumerate(heats) if heat < 50] == [LATE // 2] * 5
    cells.nth(LATE // 2 * 5 + 2).hover()
    expect(tab.locator(".tooltip")).to_contain_text(f"rank {LATE}, step 2")
