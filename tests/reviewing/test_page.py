"""The review page in a real browser, for both assays."""

import pytest
from browser import watched
from playwright.sync_api import expect
from reviews import counted_slides, serving

import paracount

pytestmark = pytest.mark.slow


def click_at(page, place):
    left, top = page.evaluate(
        """([x, y]) => {
            const box = document.getElementById("viewer").getBoundingClientRect();
            const [left, top, right, bottom] = viewWindow();
            return [box.left + box.width * (x - left) / (right - left),
                    box.top + box.height * (y - top) / (bottom - top)];
        }""",
        [float(place["x"]), float(place["y"])],
    )
    page.mouse.click(left, top)


def figure(page, caption):
    return page.locator(f"#figures dt:has(+ dd:text-is('{caption}'))")


def answer(page, tab, key, times=1):
    for _ in range(times):
        page.locator(f"#{tab} .asked img").evaluate("image => image.decode()")
        page.keyboard.press(key)


def test_correcting_a_plate(browser, plate):
    before = paracount.load(plate)
    field = before.fields.iloc[0]
    hosts, parasites = (table[table["field"] == field["field"]] for table in (before.hosts, before.parasites))
    with serving(plate) as address, watched(browser, address) as page:
        page.frame_locator("#report").get_by_role("button", name="Open this well's fields").click()
        expect(figure(page, "hosts")).to_have_text(str(field["hosts"]))
        expect(page.locator("#viewer image").first).to_be_attached()
        shown = figure(page, "% infected in the well").filter(has_text=".").text_content()

        page.keyboard.press("p")
        click_at(page, parasites.merge(hosts.query("parasites == 1")[["host"]]).iloc[0])
        expect(figure(page, "infected")).to_have_text(str(field["infected_hosts"] - 1))
        expect(figure(page, "% infected in the well")).not_to_have_text(shown)
        page.keyboard.press("Control+z")
        expect(figure(page, "% infected in the well")).to_have_text(shown)

        page.keyboard.press("m")
        clean = hosts[~hosts["infected"]]
        click_at(page, parasites.merge(hosts.query("parasites > 2")[["host"]]).iloc[0])
        click_at(page, clean.iloc[0])
        expect(figure(page, "infected")).to_have_text(str(field["infected_hosts"] + 1))
        page.keyboard.press("c")
        click_at(page, clean.iloc[1])
        expect(figure(page, "hosts")).to_have_text(str(field["hosts"] - 1))

        width = "() => viewWindow()[2] - viewWindow()[0]"
        whole = page.evaluate(width)
        page.mouse.wheel(0, -300)
        expect(page.locator("#viewer")).to_be_visible()
        page.wait_for_timeout(400)
        assert page.evaluate(width) < whole

        page.keyboard.press("ArrowRight")
        page.get_by_role("button", name="Exclude well").click()
        expect(page.locator("#reason")).to_have_text("Left out: excluded by the user.")
    after = paracount.load(plate)
    assert after.fields["excluded"].tolist() == [False, True, False]
    assert (after.wells["hosts"][0], after.wells["infected_hosts"][0]) == (
        field["hosts"] - 1,
        field["infected_hosts"] + 1,
    )


def test_answering_learning_and_checking_smears(browser, tmp_path):
    name = "<img src=x onerror=alert(1)> & co"
    out = counted_slides(tmp_path, (name, "ben"))
    ring = paracount.load(out).parasites.query("stage == 'ring' and field == 'f0'").iloc[0]
    with serving(out) as address, watched(browser, address) as page:
        report = page.frame_locator("#report")
        report.locator("#found img").first.click()
        expect(report.locator("#enlarged img")).to_be_visible()
        report.get_by_role("button", name="Open in its field").click()
        expect(page.locator("#plates")).to_have_value(name)
        page.locator("#fields").select_option("f1")
        page.locator("#fields").select_option("f0")
        expect(figure(page, "call")).to_have_text("positive")
        page.wait_for_timeout(500)
        page.keyboard.press("s")
        click_at(page, ring)
        expect(page.locator("#decisions li")).to_contain_text("confirm trophozoite")

        page.get_by_role("button", name="Gallery").click()
        answer(page, "gallery", "n", 9)
        page.keyboard.press("u")
        expect(page.locator("#saved")).to_have_text("9 saved")
        page.locator("nav").get_by_role("button", name="Learn").click()
        page.locator("#preview").click()
        expect(page.locator("#lesson")).to_contain_text("Your own decisions stand")
        with page.expect_download() as download:
            page.locator("#model").click()
        download.value.save_as(tmp_path / "model.npz")
        page.locator("#apply").click()
        page.locator("#unlearn").click()
        expect(page.locator("#unlearn")).to_be_hidden()

        page.get_by_role("button", name="Check").click()
        answer(page, "check", "y", 45)
        expect(page.locator("#check .progress")).to_contain_text("precision 100%")
    assert "judged by eye, infected cells were called" in (out / "report.html").read_text()
    assert len(paracount.malaria(tmp_path / "smears", model=tmp_path / "model.npz").parasites)
