"""The time left in a whole build, on a clock that the test moves."""

import logging

import pytest
import torch

from langsplat_st.building import forecast
from langsplat_st.building.forecast import Forecast
from langsplat_st.building.settings import load_settings
from langsplat_st.training.schedule import default_schedule

CPU = torch.device("cpu")


class Build:
    def __init__(self, views=40):
        self.now, self.details = 0.0, []
        self.forecast = Forecast(
            lambda *report: self.details.append(report[2]), load_settings(), CPU, lambda: self.now
        )
        self.forecast.expect_models(views)

    def run(self, stage, seconds, first=0, last=40):
        """Does some of a stage's 40 items."""
        for item in range(first, last + 1):
            self.now += seconds * (item > first)
            self.forecast(stage, item / 40, f"{item} of 40")


@pytest.fixture(autouse=True)
def steady_hardware(monkeypatch):
    monkeypatch.setattr(forecast, "_flops", lambda device: 100e9)


def test_the_whole_build_is_announced_once_and_soon_and_follows_the_machines_speed(caplog):
    quick, slow = Build(), Build()
    with caplog.at_level(logging.INFO, "langsplat_st"):
        quick.run("Segmenting", 2, last=6)
        assert len(caplog.messages) == 1 and "minutes more" in caplog.messages[0]
        quick.run("Segmenting", 2, first=6, last=20)
        assert len(caplog.messages) == 1
    quick.run("Segmenting", 2, first=20)
    slow.run("Segmenting", 20)
    assert quick.forecast.seconds_left() > 40 * 2  # the later stages take longer than this one did
    assert slow.forecast.seconds_left() == pytest.approx(10 * quick.forecast.seconds_left(), rel=0.1)
    assert quick.details[-1].startswith("40 of 40; about") and quick.details[-1].endswith("left in all")


def test_a_resumed_builds_cached_views_are_soon_forgotten():
    fresh, resumed = Build(), Build()
    fresh.run("Segmenting", 2)
    resumed.run("Segmenting", 0, last=10)
    resumed.run("Segmenting", 2, first=10)
    assert resumed.forecast.seconds_left() > 0.8 * fresh.forecast.seconds_left()


def test_training_is_included_and_its_speed_says_nothing_about_the_models():
    build, schedule = Build(), default_schedule(CPU)
    models = build.forecast.seconds_left()
    build.forecast = Forecast(lambda *_: None, load_settings(), CPU, lambda: build.now)
    build.forecast.expect_training(schedule)
    build.forecast.expect_models(40)
    assert build.forecast.seconds_left() > models
    build.run("Training", 0.01)
    assert build.forecast.seconds_left() == pytest.approx(models)
    build.run("Choosing things", 0)  # whatever came before was skipped
    assert build.forecast.seconds_left() == 0
