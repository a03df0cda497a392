import logging
import os

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL's trainers would report each use
os.environ["OMP_NUM_THREADS"] = "1"

import pytest

from tests import helpers


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """Each test has its own cache and working folder."""
    monkeypatch.setenv("LITFEED_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def smol():
    return helpers.tokenizer(helpers.SMOL)


@pytest.fixture
def gpt2():
    return helpers.tokenizer(helpers.GPT2)


@pytest.fixture
def log():
    """The lines that DataModules log."""
    lines = []

    class Collector(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("litfeed: "):
                lines.append(record.getMessage())

    # Importing pytorch_lightning moves Lightning's messages to a logger of that name.
    loggers, collector = [logging.getLogger(name) for name in ("lightning.pytorch", "pytorch_lightning")], Collector()
    for logger in loggers:
        logger.addHandler(collector)
    yield lines
    for logger in loggers:
        logger.removeHandler(collector)
