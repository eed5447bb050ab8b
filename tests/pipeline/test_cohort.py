import errno
import os
import threading
import weakref
from copy import copy
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from corotree.pipeline.cli import main
from corotree.pipeline.cohort.scans import list_scans
from corotree.pipeline.outputs import folder as outputs
from corotree.pipeline.tables import read_table
from corotree.transforms.errors import InputError
from corotree.transforms.volume.nifti import write_volume
from corotree.transforms.volume.volume import Volume

REFUSED, CRASHES, INTERRUPTED = 101, 102, 103


class Replay:
    """Stands in for the cascade, which other tests run. A scan's one value says what happens to it."""

    def __init__(self, found):
        self.found, self.calls, self.logit_offset = found, [], 0.5

    def __call__(self, inputs, network, guidance=None):
        self.calls.append(value := int(inputs.max()))
        if error := {REFUSED: InputError("=no heart"), CRASHES: KeyError("bug"), INTERRUPTED: KeyboardInterrupt()}.get(
            value
        ):
            raise error
        pred = MetaTensor(torch.zeros(1, 1, 2, 2, 2))
        vars(pred)["segmentation"] = self.found
        return pred


def write_quickly(found, scan, folder, case_id):
    write_volume(scan, folder / "lumen.nii.gz")
    return {"status": "ok", "warnings": [], "ostia_ras": [], "centerline_length_mm": 1, "seconds": found.seconds}


@pytest.fixture
def replay(segmenter, found, monkeypatch):
    monkeypatch.setattr(outputs, "write_segmentation", write_quickly)
    stand_in = copy(segmenter)
    stand_in.inferer = Replay(replace(found))
    return stand_in


def put(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_volume(Volume(torch.full((4, 4, 4), value, dtype=torch.int16), torch.eye(4).double().numpy()), path)


def summary(out):
    table = read_table(out / "summary.csv")
    return {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}


def statuses(out):
    return [row["status"] for row in summary(out).values()]


def test_a_manifest_runs_through_the_command(scan_path, found, tmp_path, capsys):
    (tmp_path / "cut.nii").write_bytes(scan_path.read_bytes()[:9999])
    (tmp_path / "m.csv").write_text(
        f"Case_ID;image;split\r\nNA;cut.nii;test\r\n007;{scan_path};test\r\nx;x.nii;val\r\n"
    )
    command = ["segment", str(tmp_path / "m.csv"), "-o", str(tmp_path / "out"), "--split", "test", "--device", "cpu"]
    for reused in ("False", "True"):
        assert main(command) == 1
        rows = summary(tmp_path / "out")
        assert list(rows) == ["NA", "007"] and rows["NA"]["status"] == "refused" and "truncated" in rows["NA"]["reason"]
        assert rows["007"]["reused"].title() == reused and rows["007"]["reason"] == " ".join(found.warnings)
    assert outputs.read_result(tmp_path / "out/007")["ostia_ras"] == found.ostia_ras.round(1).tolist()
    assert "cut.nii" not in str(capsys.readouterr()) + str(rows) and not (tmp_path / "out/NA").exists()


def test_no_two_scans_share_a_result_and_results_are_not_scans(replay, tmp_path):
    names = ["a.b.nii.gz", "a.nii", "A.nii.gz", "p 1/冠脉.nii", "p 2/冠脉.nii", "p 1_冠脉.nii", "summary.csv.nii"]
    for value, name in enumerate([*names, "._a.nii"]):
        put(tmp_path / name, value)
    (tmp_path / "p 1/loop").symlink_to(tmp_path)
    for out in (tmp_path / "out", tmp_path / "out", tmp_path, tmp_path):
        ids = [outcome.case_id for outcome in replay.cohort(tmp_path, out) if outcome.done]
        assert len({name.casefold() for name in ids}) == len(list_scans(tmp_path, out)) == len(names)
    assert {"a.b", "p 2_冠脉"} < set(ids) and sorted(replay.inferer.calls) == sorted(2 * list(range(len(names))))


def test_bad_cases_stop_nothing_and_are_tried_again(replay, tmp_path):
    for name, value in zip("abcd", (1, REFUSED, CRASHES, 4), strict=True):
        put(tmp_path / f"in/{name}.nii", value)
    (tmp_path / "in/e.nii").symlink_to("nowhere")
    for _ in range(2):
        replay.cohort(tmp_path / "in", tmp_path / "out")
        assert statuses(tmp_path / "out") == ["ok", "refused", "failed", "ok", "refused"]
    assert sorted(replay.inferer.calls) == [1, 4, REFUSED, REFUSED, CRASHES, CRASHES]
    assert "'=no heart" in (tmp_path / "out/summary.csv").read_text()


def test_a_folder_that_cannot_be_opened_is_not_passed_over(replay, tmp_path, monkeypatch):
    def scandir(path, allowed=os.scandir):
        if str(path).endswith("closed"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return allowed(path)

    put(tmp_path / "in/a.nii", 1), put(tmp_path / "in/closed/b.nii", 2)
    monkeypatch.setattr(os, "scandir", scandir)
    assert [each.reason for each in replay.cohort(tmp_path / "in", tmp_path / "out")] == ["", "permission denied"]


def test_a_rerun_redoes_only_what_changed(replay, tmp_path):
    def rerun():
        replay.inferer.calls.clear()
        replay.cohort(tmp_path / "in", tmp_path / "out")
        return sorted(replay.inferer.calls)

    for value in range(1, 6):
        put(tmp_path / f"in/{value}.nii", value)
    assert rerun() == [1, 2, 3, 4, 5] and rerun() == []
    dated = (tmp_path / "in/1.nii").stat()
    put(tmp_path / "in/1.nii", 11)
    os.utime(tmp_path / "in/1.nii", ns=(dated.st_atime_ns, dated.st_mtime_ns))
    os.utime(tmp_path / "in/2.nii", (1, 1))  # only copied
    (tmp_path / "out/3/lumen.nii.gz").unlink()
    (tmp_path / "out/4/result.json").write_text("{")
    assert rerun() == [3, 4, 11]
    replay(tmp_path / "in/5.nii", tmp_path / "out/5", ostia_ras=[(1, 1, 1)])
    replay.inferer.logit_offset = 0.1
    assert rerun() == [2, 3, 4, 11], "a corrected result outlasts a change of bundle"


def test_a_series_chosen_for_one_case_holds_until_another_is_named(replay, tmp_path):
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4, 2), np.int16) * np.int16([1, 2]), np.eye(4)), tmp_path / "a.nii")
    assert "--series" in replay.cohort(tmp_path, tmp_path / "out")[0].reason
    replay(tmp_path / "a.nii", tmp_path / "out/a", series="2")
    assert not replay.cohort(tmp_path, tmp_path / "out", series="typo")[0].done
    assert [replay.cohort(tmp_path, tmp_path / "out", series=s)[0].reused for s in (None, 2, 1)] == [True, True, False]
    (tmp_path / "m.csv").write_text("case_id,image,series\na,a.nii,2\n")
    replay.cohort(tmp_path / "m.csv", tmp_path / "out", series=1)
    assert replay.inferer.calls == [2, 1, 2]


def test_a_result_does_not_outlive_its_input(replay, tmp_path):
    put(tmp_path / "a.nii", 1)
    cases, out = [{"case_id": "a", "image": str(tmp_path / "a.nii")}], tmp_path / "out"
    replay.cohort(cases, out)
    (tmp_path / "a.nii").unlink()
    assert "holds an earlier result" in replay.cohort(cases, out)[0].reason
    put(tmp_path / "a.nii", REFUSED)
    replay.cohort(cases, out)
    assert [path.name for path in (out / "a").iterdir()] == [".outdated"]
    put(tmp_path / "a.nii", 2)
    replay.cohort(cases, out)
    assert {path.name for path in (out / "a").iterdir()} == {"lumen.nii.gz", "result.json"}


def test_an_interrupted_run_says_what_is_pending_and_resumes(replay, tmp_path):
    for name, value in zip("abc", (1, INTERRUPTED, 3), strict=True):
        put(tmp_path / f"in/{name}.nii", value)
    with pytest.raises(KeyboardInterrupt):
        replay.cohort(tmp_path / "in", tmp_path / "out")
    first, second, third = statuses(tmp_path / "out")
    assert (first, second) == ("ok", "pending") and (third == "ok") == (tmp_path / "out/c/result.json").exists()
    put(tmp_path / "in/b.nii", 2)
    outcomes = replay.cohort(tmp_path / "in", tmp_path / "out")
    assert [outcome.reused for outcome in outcomes] == [True, False, third == "ok"]


def test_a_full_disk_stops_the_run_and_leaves_no_result(replay, tmp_path, monkeypatch):
    def fill(found, scan, folder, case_id):
        (folder / "lumen.nii.gz").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    for value in range(5):
        put(tmp_path / f"in/{value}.nii", value)
    monkeypatch.setattr(outputs, "write_segmentation", fill)
    with pytest.raises(OSError, match="No space"):
        replay.cohort(tmp_path / "in", tmp_path / "out")
    assert set(replay.inferer.calls) <= {0, 1} and not any((tmp_path / "out").glob("*/*"))


def test_two_scans_are_segmented_at_a_time_and_no_third_is_held(replay, tmp_path):
    load, infer, images, pair = replay.preprocessing, replay.inferer, [], threading.Barrier(2)

    def counting(data):
        data = load(data)
        images.append(weakref.ref(data["image"]))
        assert sum(image() is not None for image in images) <= 2
        return data

    def waiting(inputs, network):
        pair.wait(60)
        return infer(inputs, network)

    for value in range(6):
        put(tmp_path / f"in/{value}.nii", value)
    replay.preprocessing, replay.inferer, threads = counting, waiting, torch.get_num_threads()
    outcomes = replay.cohort(tmp_path / "in", tmp_path / "out")
    assert [outcome.case_id for outcome in outcomes if outcome.done] == list("012345")
    assert torch.get_num_threads() == threads


def test_each_process_takes_its_share(replay, tmp_path, monkeypatch):
    for value in range(5):
        put(tmp_path / f"in/{value}.nii", value)
    monkeypatch.setattr("corotree.pipeline.cohort.evaluator.join", lambda: None)
    monkeypatch.setattr("corotree.pipeline.cohort.evaluator.gather", list)
    for name, value in {"MASTER_ADDR": "unused", "WORLD_SIZE": "2", "RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    replay.cohort(tmp_path / "in", tmp_path / "out")
    assert sorted(replay.inferer.calls) == [1, 3] and not (tmp_path / "out/summary.csv").exists()
