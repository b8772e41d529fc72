"""The page of `compare --html`, as text and in Chromium."""

import os
import re
import shutil

import networks
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import nearfab
from nearfab.boards import BOARDS

LABELS = ["<script>document.title = 'run'</script>", "a & b $x^$", '"><img src=x>']


@pytest.fixture
def page(tmp_path, mock_build):
    """Of a model with awkward names, after a build for which a mock stands in."""
    samples, indices = load_wine(return_X_y=True, as_frame=True)
    samples, labels = samples.rename(columns={"ash": "<b>ash</b>"}), np.array(LABELS)[indices]
    model = nearfab.NNIN(units=3, bits=5).fit(samples[::2], labels[::2])
    mock_build(BOARDS["icebreaker"], luts=4321)
    nearfab.build(model, tmp_path / "built", board="icebreaker")
    samples.loc[:17, "<b>ash</b>"] = 99
    path = tmp_path / "le résultat.html"
    comparison = nearfab.compare(model, samples, labels, html=path)
    return path, comparison, pd.crosstab(labels, model.predict(samples))


def test_the_page_needs_no_other_file_and_its_names_stay_text(page):
    text = page[0].read_text()
    assert set(re.findall(r'(?:src|href)="(\w+)', text)) == {"data"}
    assert not re.search("<script|<b>|<img src=x", text)
    assert "4,321" in text


@pytest.mark.parametrize("network", ["honn", "wired"])
def test_a_page_for_the_other_networks(network, shapes_model, shape_folders, mock_build, tmp_path):
    given = shapes_model, shape_folders[1]
    if network == "wired":
        model = networks.model(networks.nosdic(25, 4, 2), arch="wired")
        given = model, networks.levels(model.network, 9), [0, 1, 7] * 3
    nearfab.compare(*given, html=tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text()
    assert text.count("image/png") >= 3
    assert "has not been built" in text


@pytest.mark.full
def test_the_page_in_chromium(page, tmp_path):
    from selenium import webdriver

    path, comparison, confusion = page
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-background-networking", "disable-component-update"]
    for flag in [*flags, "disable-sync", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get(path.as_uri())

        def texts(selector):
            return [each.text for each in browser.find_elements("css selector", selector)]

        assert browser.title.startswith("nearfab")
        assert f"RTL, simulated {comparison.accuracy['rtl']:.2%}" in texts("#accuracy tr")
        assert texts(".matrix tbody th") == sorted(LABELS)
        assert [
            int(each or 0) for each in texts(".matrix td")
        ] == confusion.to_numpy().ravel().tolist()
        assert texts("#bits tbody tr")[-1] == f"5 {comparison.accuracy['golden']:.2%}"
        assert re.fullmatch(r"<b>ash</b> .* 1\d\.\d\d%", texts("#saturation tbody tr")[0])
        assert "Logic cells 4,321" in texts("#hardware tr")
        assert browser.execute_script("return [...document.images].every(i => i.naturalWidth)")
        assert not browser.get_log("browser")
