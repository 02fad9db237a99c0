"""Interrupted runs, and runs on several processes."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch

from hf_vanilla_transformer import UserError, cli, load, train

from . import accidents
from .conftest import weights, write_csv

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, pairs_file, translator_folder):
    """A folder with one run for each accident, and a whole one. The 13 steps cross an epoch's end and a validation."""
    root = tmp_path_factory.mktemp("runs")
    arguments = ["train", "translation", "--train", str(pairs_file), "--init-from", str(translator_folder)]
    arguments += "--max-steps 13 --save-steps 4 --batch-tokens 100 --dropout 0.2 --subword-dropout 0.2 --seed 5".split()
    arguments += "--adversarial-norm 1 --piece-sharing".split()
    assert cli.main([*arguments, "--out", str(root / "whole")]) == 0
    process = subprocess.run(
        [sys.executable, accidents.__file__, root, *arguments], env=ONE_THREAD, capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()
    return root, arguments, json.loads(process.stdout)


def history(folder):
    return json.loads((folder / "training.json").read_text())["history"]


def test_every_accident_resumes_to_the_same_weights(runs, command, tmp_path, pairs_file):
    root, arguments, outcomes = runs
    assert [status for status, _ in outcomes.values()] == [-9] * 5 + [1, 130]
    assert "--resume" in outcomes["full disk"][1]
    assert "--resume" in outcomes["ctrl-c"][1]
    assert [path.name for path in (root / "ctrl-c").iterdir()] == ["checkpoint-5"]
    for name in outcomes:
        folder = shutil.copytree(root / name, tmp_path / name)
        # Once there is a checkpoint, the settings need not be repeated.
        flags = arguments if name == "killed before any checkpoint" else ["train", "translation", "--train", pairs_file]
        command(*flags, "--out", folder, "--resume")
        torch.testing.assert_close(weights(folder), weights(root / "whole"), atol=0, rtol=0, msg=name)
        assert history(folder) == history(root / "whole")
        assert sorted(os.listdir(folder)) == sorted(os.listdir(root / "whole"))


def test_only_the_same_run_is_resumed(runs, command, tmp_path, pairs_file, pairs):
    folder = shutil.copytree(runs[0] / "ctrl-c", tmp_path / "run")
    fewer = write_csv(tmp_path / "fewer.csv", ["source", "target"], pairs[:100])
    changed = write_csv(tmp_path / "pairs.csv", ["source", "target"], pairs[1:121])
    same = ["translation", "--train", pairs_file]
    for flags, named in [
        ([*same, "--seed", 6, "--dropout", 0.3], "--seed is 6 now, but was 5; --dropout is 0.3 now, but was 0.2"),
        ([*same, "--epochs", 7], "--epochs is 7 now"),
        ([*same, "--valid", fewer], "the validation data is fewer.csv"),
        (["translation", "--train", fewer], "fewer.csv (100 rows), but was pairs.csv (120 rows)"),
        (["translation", "--train", changed], "other content"),
        (["classification", "--train", pairs_file], "a translation run"),
    ]:
        assert named in command("train", *flags, "--out", folder, "--resume", status=1).err
    assert "unfinished run" in command("train", *same, "--out", folder, status=1).err
    assert os.listdir(folder) == ["checkpoint-5"]
    assert "already finished" in command("train", *same, "--out", runs[0] / "whole", "--resume").err

    record = folder / "checkpoint-5" / "training.json"
    record.write_text(record.read_text().replace('"format_version": ', '"format_version": 9'))
    assert "Upgrade" in command("train", *same, "--out", folder, "--resume", status=1).err


def test_a_nan_loss_stops_the_run_and_keeps_a_good_checkpoint(tmp_path, pairs_file, translator_folder):
    with pytest.raises(UserError, match=r"NaN.*checkpoint-\d.*`learning_rate`"):
        train("translation", pairs_file, tmp_path, init_from=translator_folder, learning_rate=1e30, save_steps=1)
    [checkpoint] = tmp_path.iterdir()
    assert load(checkpoint, device="cpu").model(torch.tensor([[5, 2]]), labels=torch.tensor([[6, 2]])).loss.isfinite()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_two_machines_with_one_checkpoint_stop_before_either_writes(runs, tmp_path, pairs_file):
    folders = [shutil.copytree(runs[0] / "ctrl-c", tmp_path / "first"), tmp_path / "second"]
    before = weights(folders[0] / "checkpoint-5")
    world = ONE_THREAD | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    resume = [sys.executable, "-m", "hf_vanilla_transformer", "train", "translation", "--train", pairs_file, "--resume"]
    machines = [
        subprocess.Popen(
            [*resume, "--device", "cpu", "--out", folder],
            env=world | {"RANK": str(rank), "LOCAL_RANK": "0"},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank, folder in enumerate(folders)
    ]
    assert all("do not have the same checkpoint" in machine.communicate(timeout=300)[1] for machine in machines)
    assert [machine.returncode for machine in machines] == [1, 1]
    assert os.listdir(tmp_path) == ["first"]
    assert os.listdir(folders[0]) == ["checkpoint-5"]
    torch.testing.assert_close(weights(folders[0] / "checkpoint-5"), before, atol=0, rtol=0)


def test_two_processes_learn_what_one_does(tmp_path, pairs_file, command):
    arguments = ["train", "translation", "--train", str(pairs_file), "--device", "cpu", "--precision", "fp32"]
    arguments += "--max-steps 6 --batch-tokens 100 --dropout 0 --subword-dropout 0 --token-dropout 0".split()
    arguments += "--r-drop 1 --weight-decay 0.1 --adversarial-norm 1 --piece-sharing".split()
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher += [f"--master-port={free_port()}", "-m", "hf_vanilla_transformer"]
    environment = ONE_THREAD | {"ACCELERATE_MIXED_PRECISION": "bf16"}  # As `accelerate launch` sets it. It must lose.
    two = subprocess.run(
        [*launcher, *arguments, "--out", tmp_path / "two"], env=environment, capture_output=True, text=True
    )
    assert two.returncode == 0, two.stderr
    assert two.stderr.count("2 processes") == 1
    command(*arguments, "--out", tmp_path / "one")

    assert history(tmp_path / "two")[0]["training_loss"] == pytest.approx(history(tmp_path / "one")[0]["training_loss"])
    one = weights(tmp_path / "one")
    for name, found in weights(tmp_path / "two").items():
        if "k_proj.bias" not in name:  # Its true gradient is 0, and Adam blows rounding errors up to full steps.
            assert (found - one[name]).abs().mean() < 1e-5, name
