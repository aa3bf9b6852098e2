"""The leaderboard's web page, in a browser with no network."""

import re
import shlex

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import vsbench
from conftest import find_program
from test_reports import SPECIAL_NAMES
from vsbench.core.settings import Settings
from vsbench.store.profiles import Profile, ProfileConditions, save_profiles

LONG_NAME = "a_name_with_no_space_in_it_" * 3
RIDGES = ["ridge [penalty=10.01]", "ridge [penalty=20.0]", "ridge [penalty=1000000000.0]"]
FIRST_HALF = "first-half"
WINNER = "<b>best</b> & </script><script>document.title='run'</script>"
FEATURES = "<u>Noise</u>"
DISCLOSURE = "Tuned on <img src=x onerror=\"document.title='run'\"> test videos."


@pytest.fixture(scope="module")
def report(tmp_path_factory, demo):
    """SumMe has a full canonical ranking and a side one. TVSum has only transfer."""
    output_directory = tmp_path_factory.mktemp("page")
    for penalty in (10.01, 20, 1e9):
        vsbench.run(
            "ridge",
            demo=True,
            targets="summe",
            overrides={"penalty": penalty},
            out=output_directory,
        )
    vsbench.run("ridge", demo=True, targets="summe", select="last", out=output_directory)
    vsbench.run("ridge", demo=True, targets="tvsum", protocol="transfer", out=output_directory)
    summe = demo["summe"]
    for seed, name in enumerate([*SPECIAL_NAMES, LONG_NAME]):
        random = np.random.default_rng(seed)
        predictions = {key: random.random(example.video.n_steps) for key, example in summe.items()}
        vsbench.score(predictions, summe, save=name, out=output_directory)
    first_half_scores = {
        key: 0.9 * (example.video.picks < example.video.n_frames / 2)
        for key, example in summe.items()
    }
    vsbench.score(first_half_scores, summe, save=FIRST_HALF, out=output_directory)
    config = Settings.from_values({"penalty": 20.0})
    conditions = ProfileConditions("ridge", config, "synthetic", summe.width, 300, "CPU", "fp32")
    costs = {"params": 5_249_025, "gflops": 4.58, "latency_ms": 8.28}
    save_profiles([Profile(conditions, "2.11.0", "", costs)], output_directory / "results")
    return vsbench.leaderboard(out=output_directory)


@pytest.fixture(scope="module")
def submitted_report(tmp_path_factory, demo):
    """A leaderboard of two bundles without their store. `WINNER` predicts the labels."""
    author, clone = (tmp_path_factory.mktemp(name) for name in ("author", "clone"))
    summe, random = demo["summe"], np.random.default_rng(0)
    for name, noise in ((WINNER, 0), ("noisy", 1)):
        predictions = {
            key: example.gtscore + noise * random.random(example.video.n_steps)
            for key, example in summe.items()
        }
        vsbench.score(predictions, summe, save=name, out=author)
        vsbench.submit(
            name,
            features=f"{FEATURES}, 32 wide",
            disclosures=[DISCLOSURE] if name == WINNER else [],
            command="python train.py > '<i>log</i>'",
            out=author,
            output=clone / "results" / "bundles",
        )
    return vsbench.leaderboard(out=clone, demo=True)


@pytest.fixture(scope="module")
def browser_context():
    """One window for all tests, kept open by a blank tab: a new one costs as much as a test."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_program("chromium"), args=["--disable-gpu"]
        )
        context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
        context.new_page()
        yield context


@pytest.fixture
def page(browser_context, request):
    """No test may end with a script's error, or a request for anything but the file."""
    report = request.getfixturevalue(getattr(request, "param", "report"))
    page, events, url = browser_context.new_page(), [], report.files[-1].as_uri()
    page.on("pageerror", events.append)
    page.on("request", lambda request: events.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert set(events) == {url}


def get_texts(page, selector):
    return page.locator(selector).all_inner_texts()


def get_method_names(page):
    return get_texts(page, "#table tr:not(.reference) .method")


def get_lane_titles(page):
    return get_texts(page, ".lane h3")


def get_scores(page):
    return [
        float(text.rstrip("*"))
        for text in get_texts(page, "#table tbody:first-of-type .score .value")
    ]


def get_bounds(page, selector):
    bounds = page.locator(selector).first.bounding_box()
    return bounds | {
        "right": bounds["x"] + bounds["width"],
        "bottom": bounds["y"] + bounds["height"],
    }


def test_the_first_screen_shows_the_fullest_ranking_and_its_conditions(page, report):
    assert page.title() == "Video summarization leaderboard (synthetic data)"
    assert page.inner_text("#task").startswith("SumMe, canonical")
    assert page.input_value("#metric") == "kendall"
    assert page.inner_text("#headline").startswith("ridge [penalty=")
    assert get_texts(page, "#conditions dt")[:3] == ["Features", "Seeds", "Schedule"]
    assert get_bounds(page, "#table tbody")["bottom"] < 800
    assert get_bounds(page, "#table")["right"] <= 1280

    rows = report.data.query("metric == 'kendall' and origin == 'measured' and config != ''")
    assert get_scores(page) == pytest.approx(sorted(rows["value"], reverse=True), abs=5e-4)


def test_the_chart_places_each_mean_and_interval_on_its_axis(page):
    ticks = page.locator("#table .tick").all()
    centres = [tick.bounding_box()["x"] + tick.bounding_box()["width"] / 2 for tick in ticks]
    to_value = np.poly1d(np.polyfit(centres, [float(tick.inner_text()) for tick in ticks], 1))
    bar, dot = get_bounds(page, "#table .bar"), get_bounds(page, "#table .dot")
    mean, half_width = get_scores(page)[0], float(page.inner_text("#table .spread").lstrip("± "))
    plotted = to_value([bar["x"], dot["x"] + dot["width"] / 2, bar["right"]])
    assert plotted == pytest.approx([mean - half_width, mean, mean + half_width], abs=0.005)
    floors = [float(text) for text in get_texts(page, "#table .reference .score .value")[:3]]
    assert to_value(get_bounds(page, "#table .floor-region")["right"]) == pytest.approx(
        max(floors), abs=0.005
    )


def test_only_what_the_tables_mark_is_emphasised(page, report):
    table = report.tables[0]
    column = table.header.index("τ")
    cells = [row[column] for block in table.row_groups for row in block.cells]
    rows = page.locator("#table tbody tr:not(.group)").evaluate_all(
        """rows => rows.map(row => [
            getComputedStyle(row.querySelector(".method")).fontWeight > 400,
            row.querySelector(".score").textContent.includes("*")])"""
    )
    assert rows == [[cell.bold, cell.text.endswith("*")] for cell in cells]
    assert [True, True] in rows


def test_names_stay_text(page):
    assert set(SPECIAL_NAMES) <= set(get_method_names(page))
    for name in SPECIAL_NAMES:
        page.get_by_role("checkbox", name=name).check()
        page.fill("#search", name)
        assert get_method_names(page) == [name]
    page.reload()
    assert set(SPECIAL_NAMES) <= set(get_lane_titles(page))
    assert page.locator("main i, main script").count() == 0
    assert "leaderboard" in page.title()


def test_no_choice_gives_a_blank_page_or_hides_the_published_figures(page):
    published = page.locator("#published tbody tr").count()
    for dataset in ("summe", "tvsum", "mosu"):
        for protocol in ("canonical", "augmented", "transfer"):
            page.select_option("#dataset", dataset)
            page.select_option("#protocol", protocol)
            has_runs = (dataset, protocol) in [("summe", "canonical"), ("tvsum", "transfer")]
            assert page.is_visible("#table") == has_runs
            assert has_runs or page.locator("#verdict a").count()
            assert page.locator("#published details[open] tbody tr").first.is_visible()
            assert page.get_attribute("#published details[open]", "data-dataset") == dataset
    page.fill("#search", "no such method")
    assert page.locator("#published tbody tr").count() == published
    assert page.locator("#published details[open] tbody tr").first.is_visible()


def test_published_rows_that_report_the_metric_come_first(page):
    table = page.locator("#published details[open]")
    for metric, heading in (("kendall", "τ"), ("f1", "F1")):
        page.select_option("#metric", metric)
        column = get_texts(table, "thead th").index(heading)
        cells = get_texts(table, f"tbody tr > :nth-child({column + 1})")
        is_missing = [text == "–" for text in cells]
        assert is_missing == sorted(is_missing)
        assert set(is_missing) == {False, True}


def test_a_dataset_opens_on_a_protocol_that_has_runs_and_one_method_has_no_rank(page):
    page.select_option("#dataset", "tvsum")
    assert page.input_value("#protocol") == "transfer"
    assert get_method_names(page) == ["ridge"]
    assert set(get_texts(page, "#table td.rank")) == {""}


def test_a_search_keeps_the_floors_and_finds_other_rankings(page):
    page.fill("#search", "RIDGE 20")
    assert get_texts(page, "#table .details")[0] == "[penalty=20.0]"
    assert get_texts(page, "#table .method")[:4] == ["ridge", "random", "constant", "position"]
    page.select_option("#dataset", "tvsum")
    assert get_method_names(page) == []
    page.click("#other-matches a")
    page.wait_for_selector("#table tr.beats")
    assert page.input_value("#dataset") == "summe"


def test_sorting_keeps_row_groups_separate(page):
    descending, supplied = get_scores(page), set(get_method_names(page)[3:])
    page.click("#by-kendall")
    assert get_scores(page) == descending[::-1] != descending
    page.click("#by-method")
    assert get_method_names(page)[:3] == ["ridge"] * 3
    assert set(get_method_names(page)[3:]) == supplied


def test_back_forward_and_reload_restore_the_controls_with_what_they_show(page):
    def get_state():
        controls = page.locator("select, input").evaluate_all(
            "controls => controls.map(control => [control.value, control.checked])"
        )
        return controls, page.inner_html("#table"), page.inner_html("#lanes")

    steps = [
        lambda: page.select_option("#metric", "f1"),
        lambda: page.select_option("#video", "video_3"),
        lambda: page.get_by_role("checkbox", name=FIRST_HALF).check(),
        lambda: page.select_option("#compare-b", "position"),
        lambda: page.click("#row-0"),
        lambda: page.locator("#search").press_sequentially("ridge"),
        lambda: page.select_option("#ranking", index=1),
        lambda: page.select_option("#dataset", "tvsum"),
    ]
    states = [get_state()]
    for step in steps:
        step()
        assert get_state() not in states
        states.append(get_state())
    page.goto("about:blank")
    for expected in reversed(states):
        page.go_back()
        assert get_state() == expected
    for _ in range(6):
        page.go_forward()
    page.reload()
    assert get_state() == states[6]


def test_a_url_with_invalid_parameters_shows_the_main_ranking(page):
    before = page.inner_html("#board")
    page.goto(
        page.url + "#dataset=x&protocol=y&metric=constructor&sort=__proto__&video=%&ranking=z"
        "&a=x&b=y&open=z&overview-sort=length&published-sort=length"
    )
    page.reload()
    assert page.inner_html("#board") == before


def test_timelines_show_the_chosen_video_for_several_methods(page, demo):
    assert get_lane_titles(page)[0] == "Annotators"
    assert set(get_lane_titles(page)[1:]) == set(RIDGES)
    for name in RIDGES[1:]:
        page.get_by_role("checkbox", name=name).uncheck()
    page.get_by_role("checkbox", name=FIRST_HALF).check()
    page.select_option("#video", "video_4")
    assert get_lane_titles(page) == ["Annotators", RIDGES[0], FIRST_HALF]
    assert get_texts(page, ".y-axis")[-1].split() == ["1", "score", "0"]
    assert page.inner_text(".axis").endswith("Frame")

    lane, frames = page.locator(".lane svg").last, demo["summe"]["video_4"].video.n_frames
    plot_box, tick = get_bounds(page, ".lane svg"), get_bounds(page, ".axis .tick:last-child")
    label = int(page.inner_text(".axis .tick:last-child").replace(",", ""))
    fraction = (tick["x"] + tick["width"] / 2 - plot_box["x"]) / plot_box["width"]
    assert fraction == pytest.approx(label / frames, abs=0.005)

    points = lane.locator(".scores").get_attribute("points").split()
    x, y = np.array([point.split(",") for point in points], float).T
    assert (set(y[x < 0.48]), set(y[x > 0.52])) == ({0}, {1})  # y runs downwards
    shots = [
        (float(rectangle.get_attribute("x")), float(rectangle.get_attribute("width")))
        for rectangle in lane.locator(".selected").all()
    ]
    assert 0.05 < sum(width for _, width in shots) < 0.155
    assert max(start for start, _ in shots) < 0.5


def test_at_390_px_each_name_stays_beside_its_score_and_chart(page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.reload()
    page.get_by_role("checkbox", name=LONG_NAME).check()
    page.evaluate("scrollTo(0, 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert get_bounds(page, "#headline")["bottom"] < 844
    for row in page.locator("#table tbody tr:not(.group)").all():
        name, score, chart = (
            get_bounds(row, selector) for selector in (".name", ".score", ".chart")
        )
        assert name["y"] == score["y"] == chart["y"]
        assert name["width"] > 100
        assert chart["right"] <= 390


def test_costs_are_visible_at_every_width(page):
    row = page.locator("#table tr", has_text="[penalty=20.0]")
    for width in (1280, 768, 390):
        page.set_viewport_size({"width": width, "height": 844})
        page.wait_for_function("width => renderedWidth === width", arg=width)
        assert re.search(r"(5\.2M parameters|5,249,025)\D+4\.58\D+8\.28", row.inner_text())
        costs = row.locator(".inline-costs, .cost").filter(visible=True).last.bounding_box()
        assert costs["x"] + costs["width"] <= width


def test_the_comparison_equals_the_command_that_it_prints(page, report, cli):
    output_directory = report.files[-1].parents[1]
    page.select_option("#metric", "f1")
    conclusions = set()
    for first, second in [RIDGES[:2], ("position", RIDGES[1]), (SPECIAL_NAMES[0], "oracle")]:
        page.select_option("#compare-a", first)
        page.select_option("#compare-b", second)
        arguments = shlex.split(page.inner_text("#comparison-command"))[1:]
        assert set(arguments[1:3]) == {first, second}
        table = cli(*arguments, "--out", output_directory, "--format", "csv").table
        expected = table.set_index("metric")["value"]
        assert page.inner_text("#comparison-difference") == (
            "{} − {} = {difference:z.2f}, 95% interval {ci_low:z.2f} to {ci_high:z.2f}, p = {p:.3g}"
        ).format(*arguments[1:3], **expected)
        verdict = page.inner_text("#comparison-verdict")
        is_significant = verdict.startswith(f"{arguments[1]} is significantly higher")
        assert is_significant == (expected["p_holm"] < 0.05)
        conclusions.add(is_significant)
    assert conclusions == {False, True}
    page.select_option("#compare-a", "oracle")
    assert page.inner_text("#comparison-result") == "Choose two different rows."


def read_row_details(page):
    return dict(
        zip(get_texts(page, ".row-details dt"), get_texts(page, ".row-details dd"), strict=True)
    )


def test_a_row_expands_to_its_config_cost_disclosures_and_command(page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.fill("#search", "penalty=20")
    page.get_by_role("button", name="ridge", exact=True).click()
    details = read_row_details(page)
    assert details["Config"] == "penalty=20.0"
    assert details["Cost"] == "5,249,025 parameters, 4.58 GFLOPs, 8.28 ms (300 steps on CPU, fp32)"
    assert details["Disclosures"] == "None declared"
    assert (
        details["Command"] == "vsbench run --method ridge --demo --dataset summe --set penalty=20.0"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert get_bounds(page, ".row-details td")["right"] <= 390

    page.get_by_role("button", name="Compare with another row").click()
    assert page.input_value("#compare-a") == RIDGES[1] != page.input_value("#compare-b")
    page.get_by_role("button", name="ridge", exact=True).click()
    assert read_row_details(page) == {}


@pytest.mark.parametrize("page", ["submitted_report"], indirect=True)
def test_a_submitted_winner_with_markup_in_its_name_stays_text(page):
    assert page.inner_text("#headline") == f"{WINNER} leads on τ"
    assert page.inner_text("#disclosures") == f"Disclosure for {WINNER}: {DISCLOSURE}"
    assert get_texts(page, "#conditions b")[0] == FEATURES
    assert page.inner_text("#comparison-verdict").startswith(f"{WINNER} is significantly higher")
    assert shlex.split(page.inner_text("#comparison-command"))[2:4] == [WINNER, "noisy"]

    page.get_by_role("button", name=WINNER).click()
    page.reload()
    details = read_row_details(page)
    assert details["Status"].startswith("Verified.")
    assert details["Disclosures"] == DISCLOSURE
    assert details["Command"] == "python train.py > '<i>log</i>'"
    assert page.locator("main :is(i, u, img, script), #headline b, .method b").count() == 0
    assert "leaderboard" in page.title()
    assert "vsbench submit" in page.inner_text("#submission")


def test_the_summary_shows_each_dataset_and_selects_a_ranking(page):
    assert get_texts(page, "#summary h3") == ["SumMe", "TVSum"]
    assert page.locator("#summary table").first.locator(".dot.beats").count() == (
        page.locator("#table tr.beats").count()
    )
    page.locator("#summary").get_by_role("link", name="transfer").click()
    assert page.inner_text("#task").startswith("TVSum, transfer")


def test_a_search_finds_reference_rows_and_published_rows(page):
    page.fill("#search", "oracle")
    assert get_texts(page, "#table .match .method") == ["oracle"]
    assert page.inner_text("#other-matches") == "Reference rows: oracle."
    page.fill("#search", "videosage")
    page.locator("#other-matches").get_by_role("button", name="TVSum, canonical").click()
    match = page.locator("#published [data-dataset=tvsum][data-protocol=canonical] tbody tr").first
    assert match.inner_text().startswith("VideoSAGE")
    assert 0 < match.bounding_box()["y"] < 800


@pytest.mark.parametrize(
    ("selector", "heading"), [("#matrices", "SumMe canonical"), ("#published details[open]", "F1")]
)
def test_the_overview_and_the_published_tables_sort(page, selector, heading):
    table = page.locator(selector)
    button = table.get_by_role("button", name=heading)
    column = button.evaluate("button => button.parentNode.cellIndex") + 1
    for is_descending in (True, False):
        button.click()
        cells = get_texts(table, f"tbody:last-of-type tr > :nth-child({column})")
        values = [float(text.rstrip("* ‡")) for text in cells if text != "–"]
        assert len(set(values)) > 1
        assert values == sorted(values, reverse=is_descending)
        assert "–" not in cells[: len(values)]


def test_the_colours_follow_the_system(page):
    def get_brightness(name):
        colour = page.evaluate(f"getComputedStyle(document.body).{name}")
        return np.mean([int(channel) for channel in colour[4:-1].split(",")])

    assert get_brightness("color") < 60 < 200 < get_brightness("backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert get_brightness("backgroundColor") < 60 < 200 < get_brightness("color")


def test_the_keyboard_keeps_its_focus(page):
    page.focus("#search")
    for key in ("Tab", "Tab", "Tab", "Enter"):  # past Method and τ, to the first other metric
        page.keyboard.press(key)
    assert page.input_value("#metric") == "f1"
    assert page.evaluate("document.activeElement.id") == "by-f1"
    page.focus("#video")
    for key in ("ArrowDown", "ArrowDown", "Tab", "Space", "Tab", "Space"):
        page.keyboard.press(key)
    assert page.input_value("#video") == "video_3"
    assert len(get_lane_titles(page)) == 2
