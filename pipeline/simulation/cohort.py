"""Write a manifest's simulated cases to disk."""

from collections import Counter

import torch
from tqdm import tqdm

from corotree.pipeline.manifest import Case
from corotree.pipeline.outputs.atomic import staged
from corotree.pipeline.simulation.cases import simulate_case
from corotree.pipeline.simulation.fields import CPU
from corotree.pipeline.simulation.sites import SITES
from corotree.transforms.errors import InputError
from corotree.transforms.volume.nifti import SUFFIXES, write_volume
from corotree.transforms.volume.volume import Volume


def _check(cases: list[Case]) -> None:
    uses = Counter(path.resolve() for case in cases for path in (case.image, case.label))
    for case in cases:
        if case.site not in SITES:
            raise InputError(f"case {case.case_id} has site {case.site!r}; simulated sites are {', '.join(SITES)}")
        for path in (case.image, case.label):
            if not path.name.endswith(SUFFIXES) or uses[path.resolve()] > 1:
                raise InputError(f"case {case.case_id}: {path} must be a .nii or .nii.gz file that is listed only once")


def simulate_cohort(cases: list[Case], *, device: torch.device = CPU) -> int:
    """Write the missing files of the cases that have a seed, and count those cases. No file is ever overwritten."""
    seeded = [case for case in cases if case.seed is not None]
    _check(seeded)
    missing = [case for case in seeded if not (case.image.exists() and case.label.exists())]
    for case in tqdm(missing, desc="simulating", unit="scan", disable=None):
        assert case.seed is not None
        simulated = simulate_case(SITES[case.site], case.seed, device=device)
        for path, values in ((case.image, simulated.image), (case.label, simulated.label)):
            if not path.exists():
                with staged(path.parent) as scratch:
                    write_volume(Volume(torch.from_numpy(values), simulated.affine), scratch / path.name)
    return len(missing)
