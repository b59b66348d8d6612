from tests.commands import build, built, capture, command, fake_models

__all__ = ["build", "built", "capture", "command", "fake_models"]
