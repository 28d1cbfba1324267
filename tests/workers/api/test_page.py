import itertools
import math
import re
import signal

import pytest
from playwright.sync_api import expect

from indexer.store.store import Store
from nearkin.schema.keys import scoped_key
from tests.servers import wait_until
from tests.support import Role, fresh_settings, make_live, planted, planted_text, put, small_model

MARKUP = "<img src=x><b>bold</b>"
PHONE = {"width": 375, "height": 667}
# The page's pauses and time limits, ten times shorter.
HURRY = """
const [later, limit] = [setTimeout, AbortSignal.timeout.bind(AbortSignal)];
window.setTimeout = (work, wait) => later(work, wait / 10);
AbortSignal.timeout = (wait) => limit(wait / 10);
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def own(redis_server):
    """A server to fill, stop and start. Only its first test finds it empty."""
    settings = fresh_settings(redis_server.url, read_key="open-sesame", write_key="writer")
    with Store(settings) as store, Role("serve", settings) as role:
        role.store = store
        yield role.wait_ready()


@pytest.fixture
def filled(own):
    if not own.store.count():
        make_live(own.store, small_model())
        put(own.store, planted(60))
    return own


@pytest.fixture
def unlocked(page):
    page.add_init_script(HURRY + "sessionStorage.setItem('key', 'open-sesame')")
    return page


def spot_of(page, point):
    box, (x, y) = page.locator("#map").bounding_box(), point["place"]
    return {"x": 32 + x * (box["width"] - 64), "y": 32 + y * (box["height"] - 64)}


def pixels(page, colour):
    """How many of the map's pixels are about this colour."""
    script = """(wanted) => {
      const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
      const matches = (at) => data[at + 3] > 200 && wanted.every((value, i) => Math.abs(data[at + i] - value) < 5);
      return data.filter((_, at) => at % 4 == 0 && matches(at)).length;
    }"""
    return page.evaluate(script, colour)


def marks(page):
    return pixels(page, [0xD9, 0x48, 0x0F])


def test_paste_click_through_and_go_back(server, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    assert "default-src 'none'" in page.goto(server.url).headers["content-security-policy"]
    expect(page.locator("#facts")).to_contain_text(small_model().name)

    page.get_by_label("Text", exact=True).fill(planted_text(9))
    page.get_by_role("button", name="Find related").click()
    expect(page.locator(".hit .title").first).to_have_text("Document 9")
    expect(page.locator(".hit").nth(1).locator(".why")).to_contain_text("topic3word")
    page.locator(".hit").first.click()
    expect(page.locator(".asked")).to_have_text("Document 9")
    page.go_back()
    expect(page.get_by_label("Text", exact=True)).to_have_value(planted_text(9))
    expect(page.locator(".hit .title").first).to_have_text("Document 9")

    page.get_by_label("Title or id").fill("nobody")
    page.get_by_role("button", name="Open").click()
    expect(page.locator(".error")).to_have_text("no document has the id 'nobody'")
    assert all(url.startswith(server.url) for url in requested)


def test_a_point_can_be_hovered_and_clicked_and_topics_have_a_legend(server, page):
    drawn = server.http.get("/map").json()
    drawn["points"] = [point | {"topic": 0} for point in drawn["points"] if point["id"] == "d3"]
    drawn["topics"] = [{"topic": 0, "name": MARKUP}]
    page.route("**/map", lambda route: route.fulfill(json=drawn) if route.request.method == "GET" else route.fallback())
    page.goto(server.url)
    expect(page.locator("#legend")).to_have_text(MARKUP)

    spot = spot_of(page, drawn["points"][0])
    page.locator("#map").hover(position=spot)
    expect(page.locator("#tooltip")).to_contain_text("Document 3")
    with page.expect_response(lambda response: response.url.endswith("/map")) as placed:
        page.locator("#map").click(position=spot)
    expect(page.locator(".asked")).to_have_text("Document 3")
    expect(page).to_have_url(re.compile("#id=d3$"))
    assert len(placed.value.json()["points"]) == 11


def test_users_text_stays_text(server, page):
    event = {"id": f"../{MARKUP}&#", "title": MARKUP, "text": "walrus narwhal", "meta": {MARKUP: MARKUP}}
    server.http.post("/documents?wait=true", json=event)
    page.goto(server.url)
    page.get_by_label("Text", exact=True).fill(f"walrus narwhal {MARKUP}")
    page.keyboard.press("Enter")
    expect(page.locator(".hit .title").first).to_have_text(MARKUP)
    page.locator(".hit").first.click()
    expect(page.locator(".asked + .id")).to_have_text(event["id"])
    page.locator(".meta summary").first.click()
    expect(page.locator(".meta dd").first).to_have_text(MARKUP)
    page.get_by_label("Title or id").fill("bold")
    expect(page.get_by_role("listbox")).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0


def test_a_document_is_found_by_part_of_its_title_with_the_keyboard(server, page):
    page.goto(server.url)
    page.get_by_label("Title or id").press_sequentially("ment 35")
    expect(page.locator("#suggestions .title").nth(1)).to_have_text("Document 135")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_title("Document 135 · nearkin")
    page.locator(".hit").first.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#outcome")).to_be_focused()


def test_filters_ways_more_results_and_meta(server, page):
    def shown():
        return page.locator(".hit").evaluate_all("hits => hits.map(hit => hit.dataset.id)")

    def answered(**query):
        return [hit["id"] for hit in server.http.get("/related", params={"id": "d1"} | query).json()["related"]]

    page.goto(f"{server.url}/#id=d1")
    page.get_by_role("button", name="More results").click()
    wait_until(lambda: shown() == answered() + answered(offset=10))
    expect(page.locator("#more")).to_be_focused()
    page.get_by_label("Filter", exact=True).fill("number<30")
    page.keyboard.press("Enter")
    page.get_by_label("Search by").select_option("bits")
    page.reload()
    wait_until(lambda: shown() == answered(where="number<30", by="bits"))
    page.locator("li .meta summary").first.click()
    expect(page.locator("li .meta dd")).to_have_text(["1", shown()[0][1:]])
    page.get_by_label("Remove the filter number<30").click()
    wait_until(lambda: shown() == answered(by="bits"))


def test_results_come_while_typing_and_say_what_was_corrected(server, page):
    server.http.post("/documents?wait=true", json={"id": "v", "title": "Cleaning", "text": "vacuum dustpan"})
    page.goto(server.url)
    page.get_by_label("Text", exact=True).press_sequentially("dustp")
    expect(page.locator(".hit .title").first).to_have_text("Cleaning")
    page.get_by_label("Text", exact=True).fill("vacum")
    page.keyboard.press("Enter")
    expect(page.locator(".note")).to_have_text("Searched with “vacuum” for “vacum”.")


def test_on_a_phone_an_answer_comes_into_view_and_paths_can_be_told_apart(server, page):
    folder = "/home/ada/" + "a long way down/" * 12
    server.http.post("/documents?wait=true", json=[{"id": f"{folder}{n}.md", "text": f"okapi n{n}"} for n in range(3)])
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/#id=d1")
    page.locator(".hit").last.click()
    expect(page.locator(".asked")).not_to_have_text("Document 1")
    expect(page.locator(".hit").first).to_be_in_viewport()
    point = next(each for each in server.http.get("/map").json()["points"] if each["id"] == "d2")
    page.locator("#caption").scroll_into_view_if_needed()
    page.locator("#map").click(position=spot_of(page, point))
    expect(page.locator(".asked")).to_have_text("Document 2")
    expect(page.locator(".hit").first).to_be_in_viewport()
    page.get_by_label("Text", exact=True).fill("okapi")
    page.keyboard.press("Enter")
    expect(page.locator(".hit .title").first).to_have_text(re.compile(r"^…/\d\.md$"))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_one_of_twenty_topics_can_be_picked_out(server, page):
    drawn = server.http.get("/map").json()
    drawn["points"] = [point | {"topic": number % 20} for number, point in enumerate(drawn["points"])]
    drawn["topics"] = [{"topic": number, "name": f"topic {number}"} for number in range(20)]
    page.route("**/map", lambda route: route.fulfill(json=drawn))
    page.goto(server.url)
    expect(page.locator("#legend i")).to_have_count(20)
    colours = page.locator("#legend i").evaluate_all(
        "dots => dots.map(dot => dot.style.background.match(/\\d+/g).map(Number))"
    )
    assert min(math.dist(*pair) for pair in itertools.combinations(colours, 2)) > 60
    page.get_by_role("button", name="topic 7").press("Enter")
    assert [pixels(page, colours[number]) > 0 for number in (6, 7, 8)] == [False, True, False]
    page.keyboard.press("Enter")
    assert pixels(page, colours[6])


def test_an_empty_collection_says_first_how_to_add_documents(own, unlocked):
    unlocked.goto(own.url)
    expect(unlocked.get_by_text("nearkin add PATH --collection c")).to_be_in_viewport()
    expect(unlocked.get_by_label("Text", exact=True)).to_be_hidden()
    make_live(own.store, small_model())
    put(own.store, planted(60))
    expect(unlocked.get_by_label("Text", exact=True)).to_be_visible()


def test_it_asks_for_the_key_and_shows_only_what_that_may_see(filled, page):
    page.goto(f"{filled.url}/#id=d1")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("That key is wrong")
    page.get_by_label("API key").fill(key := scoped_key("open-sesame", ["number<4"]))
    page.keyboard.press("Enter")
    expect(page.locator(".asked")).to_have_text("Document 1")
    expect(page.locator("#caption")).to_contain_text("All 4 documents")
    expect(page.locator(".hit")).to_have_count(3)
    expect(page.locator("#legend li, .error, .pick:visible")).to_have_count(0)
    assert key not in filled.log


def test_a_result_can_be_marked_as_a_good_pick_with_a_key_that_writes(filled, unlocked):
    page, button = unlocked, unlocked.get_by_role("button", name="Good pick").first
    page.goto(f"{filled.url}/#id=d3")
    button.click()
    expect(page.locator(".error")).to_contain_text("The pick was not saved: the read key cannot write")
    expect(button).to_have_attribute("aria-pressed", "false")
    page.evaluate("sessionStorage.setItem('key', 'writer')")
    picked = page.locator(".hit").first.get_attribute("data-id")
    with page.expect_response("**/documents") as sent:
        button.click()
    assert (sent.value.request.post_data_json, sent.value.json()["written"]) == ({"id": "d3", "picked": [picked]}, 1)
    expect(button).to_have_attribute("aria-pressed", "true")


def test_it_follows_an_edit_that_keeps_the_count(filled, unlocked):
    unlocked.goto(f"{filled.url}/#id=d2")
    expect(unlocked.locator(".asked")).to_have_text("Document 2")
    expect(unlocked.locator("#caption")).to_contain_text("All 60")
    put(filled.store, [planted(3)[2] | {"title": "Retitled"}])
    expect(unlocked).to_have_title("Retitled · nearkin")


def test_it_tells_of_a_frozen_server_and_recovers_from_a_restart(filled, unlocked):
    page = unlocked
    page.goto(f"{filled.url}/#id=d1")
    wait_until(lambda: marks(page))
    filled.process.send_signal(signal.SIGSTOP)
    page.locator(".hit").first.click()
    expect(page.locator(".error")).to_contain_text("answer")
    expect(page.locator("#warning")).to_have_text("the server does not answer")
    filled.kill()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".error")).to_have_text("the server cannot be reached")
    assert not marks(page)
    filled.start()
    expect(page.locator(".hit")).to_have_count(10)
    expect(page.locator(".error")).to_have_count(0)
    expect(page.locator("#warning")).to_be_empty()
    wait_until(lambda: marks(page))
