from collections import Counter
from pathlib import Path

import pytest

from corotree.pipeline.cli import main
from corotree.pipeline.manifest import Case, Scan, read_manifest, read_scans
from corotree.pipeline.simulation.sites import SITES
from corotree.transforms.errors import InputError
from corotree.transforms.reading.read import read_volume

HEADER = "case_id,site,split,image,label,seed\n"


def manifest(folder, text):
    (folder / "cases.csv").write_bytes(text.encode())
    return folder / "cases.csv"


def test_the_default_cohort_has_four_sites_and_no_shared_seed():
    cases = read_manifest(Path(__file__).parents[2] / "data_manifest.csv")
    assert Counter(case.site for case in cases if case.split == "test") == dict.fromkeys(SITES, 12) | {"E": 32}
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
        (HEADER + "a,A,test,i.nii,l.nii,1.23E+09\n", "line 2: the seed"),
        (HEADER + "a,A,test,i.nii,l.nii,1\n" * 2, "more than once"),
    ],
)
def test_a_faulty_manifest_names_its_fault(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(manifest(tmp_path, text))


@pytest.mark.parametrize(("cell", "seed"), [("1002.0", 1002), ("1.002E+03", 1002), ("NA", None)])
def test_values_read_as_programs_and_people_write_them(tmp_path, cell, seed):
    (case,) = read_manifest(manifest(tmp_path, HEADER + f"a,Zu\u0308rich\xa0West,ｔｅｓｔ.,i,l,{cell}"))
    assert (case.site, case.split, case.seed) == ("Zürich West", "test", seed)


def test_a_report_is_text_or_a_text_file(tmp_path):
    text = "Case ID,site,split,image,label,PatientID,report\n"
    text += 'a,A,validation,i,l,007,"LAD 70%,\nRCA normal"\nb,A,val,j,m,,r\\b.TXT'
    first, second = read_manifest(manifest(tmp_path, text))
    assert (first.split, first.patient_id, first.report) == ("val", "007", "LAD 70%,\nRCA normal")
    assert second.report == tmp_path / "r/b.TXT"


def test_scans_need_only_an_image_and_an_id_that_can_name_a_folder(tmp_path):
    assert read_scans(manifest(tmp_path, "image,case_id\ni.nii,a.b")) == [Scan("a.b", "", "", tmp_path / "i.nii")]
    assert read_scans(manifest(tmp_path, "case_id,image,Series\na,study,5.0"))[0].series == "5"
    for name in ("..", "x/y", "A"):
        with pytest.raises(InputError, match=r"line 3: .* folder"):
            read_scans(manifest(tmp_path, f"case_id,image\na,i.nii\n{name},j.nii"))


def test_simulate_rebuilds_a_case_from_its_seed_and_overwrites_nothing(tmp_path, label):
    path = manifest(tmp_path, HEADER + "a,A,test,i.nii,d/l.nii,7\nreal,X,test,r.nii,rl.nii,\n")
    (tmp_path / "i.nii").write_text("mine")
    assert main(["simulate", str(path)]) == 0
    assert read_volume(tmp_path / "d/l.nii").values.equal(label.values)
    assert (tmp_path / "i.nii").read_text() == "mine" and not (tmp_path / "r.nii").exists()


def test_simulate_refuses_an_unknown_site(tmp_path, capsys):
    assert main(["simulate", str(manifest(tmp_path, HEADER + "a,Z,test,i.nii,l.nii,1\n"))]) == 1
    assert "A, B, C, D" in capsys.readouterr().err
