"""The HTML report, rendered in Chromium."""

from pathlib import Path

import pytest

from tests.helpers.environment import open_browser
from tests.helpers.patches import use_fast_runs
from tests.helpers.project import DIVERGENT_MODEL_CONFIG

# Markup for the browser, and invalid math text for Matplotlib.
UNSAFE_NAME = "<script>document.title='injected'</script> $x^$"
CHAMPION = "2025-03-11.1"
REJECTED_VERSION = "2025-03-12.1"


@pytest.fixture(scope="module")
def report_urls(create_project, shared_project):
    """The report of a champion whose most recommended offer has `UNSAFE_NAME`, and of a rejected version."""
    query = "SELECT offer_id FROM offer_scores GROUP BY offer_id ORDER BY count(*) DESC LIMIT 1"
    offer_id = shared_project.fetch_value(query)
    project = create_project(shared_project)
    project.write_reference_table("offers", f"offer_id,name,category\n{offer_id},{UNSAFE_NAME},{UNSAFE_NAME}")
    with use_fast_runs():
        project.run_partition("2025-03-11")
        project.update_config(model=DIVERGENT_MODEL_CONFIG)
        project.run_partition("2025-03-12", expected_exit_code=1)
    results = {
        CHAMPION: project.run_command("report"),
        REJECTED_VERSION: project.run_command("report", REJECTED_VERSION),
    }
    return {version: Path(result.stdout.strip()).as_uri() for version, result in results.items()}


@pytest.fixture(scope="module")
def page():
    with open_browser() as page:
        yield page


def test_report_without_version_shows_champion_in_title_and_heading(page, report_urls):
    page.goto(report_urls[CHAMPION])
    assert page.title() == page.locator("h1").inner_text()
    assert CHAMPION in page.title()
    assert "champion" in page.title()


def test_report_with_markup_in_offer_name_shows_it_as_text(page, report_urls):
    page.goto(report_urls[CHAMPION])
    assert page.get_by_text(UNSAFE_NAME).is_visible()


def test_report_of_champion_renders_six_figures(page, report_urls):
    page.goto(report_urls[CHAMPION])
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [900] * 6


def test_report_of_rejected_version_names_setting_in_header(page, report_urls):
    page.goto(report_urls[REJECTED_VERSION])
    assert "model.learning_rate" in page.locator("header.rejected").inner_text()


@pytest.mark.parametrize("version", [CHAMPION, REJECTED_VERSION])
def test_report_loads_without_network_requests_or_console_messages(page, report_urls, version):
    messages = []
    requested_urls = []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(error.message))
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(report_urls[version])
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    assert messages == []
    assert [url for url in requested_urls if not url.startswith("data:")] == [report_urls[version]]
