"""Simulated hospitals: the ranges from which each draws its patients and scanner settings."""

from dataclasses import dataclass, replace

Range = tuple[float, float]


@dataclass(frozen=True)
class Site:
    """A negative draw of sharpening, motion or smear means none, so that a range can make them rare."""

    pixel_mm: Range
    slice_mm: Range
    blur_mm: Range  # standard deviation of the point spread
    sharpening: Range  # edge gain of the reconstruction kernel
    noise_hu: Range
    aorta_hu: Range
    motion_mm: Range  # shift between heartbeats
    burden: Range  # coronary disease, 0 to 1
    smear_mm: Range = (0, 0)  # blur in one direction, from a heart that moves during the rotation
    artery_gain: Range = (1, 1)  # coronary blood over the aorta's, which was scanned beats earlier; under 1 means 1
    hard: bool = False  # unusual patients, local artefacts, steps to 6 mm with bands of contrast, blur of any shape


SITES = {
    # A wide detector that takes the heart in one beat; mostly low-risk patients.
    "A": Site((0.36, 0.44), (0.45, 0.5), (0.32, 0.45), (0.0, 0.2), (14, 26), (380, 520), (0, 0), (0, 0.5)),
    # Low tube voltage and a sharp kernel: bright and noisy.
    "B": Site((0.36, 0.46), (0.5, 0.65), (0.32, 0.45), (0.3, 0.6), (28, 45), (480, 680), (0, 0.5), (0, 0.8)),
    # An older 64-row scanner: soft, with thicker slices and steps between beats.
    "C": Site((0.42, 0.5), (0.62, 0.9), (0.45, 0.6), (0.0, 0.1), (16, 30), (280, 400), (0.4, 1.2), (0, 0.8)),
    # A referral centre: large patients with much plaque.
    "D": Site((0.4, 0.5), (0.5, 0.7), (0.38, 0.52), (0.0, 0.4), (24, 38), (300, 450), (0, 0.8), (0.6, 1)),
    # The hard site: a fair scanner, and everything that can make an artery hard to follow.
    "E": Site((0.38, 0.5), (0.45, 0.75), (0.32, 0.55), (-0.3, 0.6), (14, 40), (280, 1000), (0, 1), (0, 1), hard=True),
}
ORDINARY_SITES = {name: site for name, site in SITES.items() if not site.hard}

# Training draws from ranges wider than any site's: variety is what carries over to real scans.
ANY_SCANNER = Site(
    (0.36, 0.6), (0.4, 0.9), (0.26, 0.78), (-0.5, 1.1), (5, 55), (170, 720), (-1, 1.8), (0, 1.2), (-3, 0.9), (0.6, 1.3)
)
HARD_SCANNER = replace(ANY_SCANNER, aorta_hu=(200, 1000), blur_mm=(0.26, 0.7), hard=True)
COARSE_SCANNER = Site(
    (0.4, 1.4), (0.9, 1.7), (0.35, 0.8), (-0.3, 0.5), (5, 32), (220, 650), (-1, 1.4), (0, 1.2), (-1, 1.1)
)
