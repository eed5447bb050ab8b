from collections import Counter
from pathlib import Path

import pytest

from corotree.pipeline.cli import main
from corotree.pipeline.manifest import Case, read_manifest
from corotree.pipeline.simulation.sites import SITES
from corotree.transforms.errors import InputError
from corotree.transforms.volume.nifti import read_volume

HEADER = "case_id,site,split,image,label,seed\n"


def manifest(folder, text):
    (folder / "cases.csv").write_bytes(text.encode())
    return folder / "cases.csv"


def test_the_default_cohort_has_four_sites_and_no_shared_seed():
    cases = read_manifest(Path(__file__).parents[2] / "data_manifest.csv")
    assert Counter(case.site for case in cases if case.split == "test") == dict.fromkeys(SITES, 6)
    assert len({case.seed for case in cases}) == len(cases)


def test_a_spreadsheets_csv_reads_like_a_clean_one(tmp_path):
    path = manifest(tmp_path, "\ufeffCase_ID;Site;Split;Image;Label;Seed\r\n;;;;;\r\n007;NA;Test;a\\b.nii;c.nii;5\r\n")
    assert read_manifest(path) == [Case("007", "NA", "test", tmp_path / "a/b.nii", tmp_path / "c.nii", 5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case_id,site\n", "split, image, label"),
        (HEADER + "a,A,test,i.nii,,1\n", "line 2: label is empty"),
        (HEADER + "a,A,test,i.nii,l.nii,-1\n", "line 2: the seed"),
        (HEADER + "a,A,test,i.nii,l.nii,1\n" * 2, "more than once"),
    ],
)
def test_a_faulty_manifest_names_its_fault(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(manifest(tmp_path, text))


def test_simulate_rebuilds_a_case_from_its_seed_and_overwrites_nothing(tmp_path, label):
    path = manifest(tmp_path, HEADER + "a,A,test,i.nii,d/l.nii,7\nreal,X,test,r.nii,rl.nii,\n")
    (tmp_path / "i.nii").write_text("mine")
    assert main(["simulate", str(path)]) == 0
    assert read_volume(tmp_path / "d/l.nii").values.equal(label.values)
    assert (tmp_path / "i.nii").read_text() == "mine" and not (tmp_path / "r.nii").exists()


def test_simulate_refuses_an_unknown_site(tmp_path, capsys):
    assert main(["simulate", str(manifest(tmp_path, HEADER + "a,Z,test,i.nii,l.nii,1\n"))]) == 1
    assert "A, B, C, D" in capsys.readouterr().err
