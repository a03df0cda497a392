"""A real local Ray cluster, in a process of its own so that its threads never meet another test's fork."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from litfeed import ChatDataModule, DataError
from litfeed.cli import main
from tests.helpers import ROOT, chat, examples, instruction_rows, shards, tiny_tokenizer, write_jsonl


def note_process(row):
    Path(row["folder"], f"{os.getpid()}.pid").touch()
    return row


def prepare_on_a_cluster():
    import ray

    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, _node_ip_address="127.0.0.1")
    data = ["--data=ChatDataModule", "--data.tokenizer=tiny", "--data.ray_address=auto"]
    main(["prepare", *data, "--data.source=set", "--data.transform=tests.preparation.test_ray_workers.note_process"])
    assert list(Path().glob("*.pid")) and not Path(f"{os.getpid()}.pid").exists()
    with pytest.raises(DataError, match="row 1: the chat is 1"):
        ChatDataModule([{"messages": 1}], "tiny", ray_address="auto").prepare_data()
    # The workers keep the folder that they started in, so to them this path is another folder, as on another machine.
    Path("apart").mkdir()
    Path("set").rename("apart/moved")
    os.chdir("apart")
    options = {"cache_dir": "/proc/self/cwd/own-cache", "ray_address": "auto"}
    unshared = examples(ChatDataModule("/proc/self/cwd/moved", "../tiny", **options))
    assert shards("own-cache") and not Path("../own-cache").exists()
    Path("moved").rename("../set")
    assert unshared == examples(ChatDataModule("../set", "../tiny"))


def test_ray_gives_the_same_examples_in_the_same_order(tmp_path):
    tiny_tokenizer().save_pretrained("tiny")
    Path("set").mkdir()
    for part in range(3):
        pairs = instruction_rows(2000, part)
        write_jsonl(f"set/{part}.jsonl", [{"messages": chat(*row.values()), "folder": str(tmp_path)} for row in pairs])
    # Without this file in its home, Ray asks the clouds' metadata addresses where it runs, even with statistics off.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    local = {
        "PYTHONPATH": str(ROOT),
        "HOME": str(Path.cwd()),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    code = f"from {__name__} import prepare_on_a_cluster as run; run()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | local, check=True, timeout=300)
    built = shards()
    remote = examples(ChatDataModule("set", "tiny", transform=note_process))
    assert shards() == built  # it came from the cluster's entry
    assert remote == examples(ChatDataModule("set", "tiny"))
