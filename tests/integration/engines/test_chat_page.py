"""llama's real chat page, in headless Chromium."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest
import requests
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from support import engines
from support.registry import free_port, wait_for
from support.tools import BUILD_CACHE, need, vk_json

pytestmark = pytest.mark.builds
WITHOUT_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    home = {"VARIANTKIT_HOME": tmp_path_factory.mktemp("home")}
    installed = vk_json("install", "llama", "--toolchain", "portable", env=BUILD_CACHE | home)
    assert "page" in installed["parts"]
    return installed["launcher"]


@pytest.fixture
def serve(launcher):
    servers = []

    def start(*arguments):
        port = free_port()
        command = [launcher, "-m", engines.model("llama"), "--port", str(port), "-c", "4096", *arguments]
        servers.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

        def is_ready():
            assert servers[-1].poll() is None
            with suppress(requests.ConnectionError):
                return requests.get(f"http://127.0.0.1:{port}/health", timeout=30).ok

        wait_for(is_ready)
        return f"http://127.0.0.1:{port}"

    yield start
    for server in servers:
        server.kill()
        server.wait()


@pytest.fixture
def browser(tmp_path):
    need("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for argument in (
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-dev-shm-usage",
        *WITHOUT_NETWORK,
        *as_root,
    ):
        options.add_argument(argument)
    options.add_argument(f"--user-data-dir={tmp_path / 'profile'}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.implicitly_wait(120)
        yield driver


def test_a_message_gets_its_answer(serve, browser):
    browser.get(serve("--temp", "0", "-n", "24"))

    browser.find_element(By.CSS_SELECTOR, "textarea, [role=textbox]").send_keys(
        "What is the capital of France?", Keys.ENTER
    )

    wait_for(lambda: "Paris" in browser.find_element(By.TAG_NAME, "body").text)


def test_the_page_loads_where_the_api_needs_a_key_and_is_checked_for_changes(serve):
    address = serve("--api-key", "secret")
    page, script = (requests.get(f"{address}/{name}", timeout=30) for name in ("", "service-worker.js"))
    assert (page.status_code, page.headers["Cache-Control"], script.status_code) == (200, "no-cache", 200)
    assert requests.get(f"{address}/props", timeout=30).status_code == 401


def test_the_users_own_page_wins(serve, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert requests.get(serve("--path", str(tmp_path)), timeout=30).text == "mine"
