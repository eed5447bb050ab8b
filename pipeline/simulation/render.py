"""Paint a chest's tissues, free of blur and noise, onto a grid.

Every look follows from `seed` and position alone, so a volume can be painted box by box without seams.
"""

import numpy as np
import torch
from torch import Tensor

from corotree.pipeline.simulation.chest import Chest
from corotree.pipeline.simulation.fields import FAR_MM, Field, Grid, spheres, texture, union
from corotree.pipeline.simulation.heart import Chamber
from corotree.transforms.volume.tissue import Tissue

_BRIGHT = 0.6  # of the aorta's HU: a dimmer chamber is not blood pool to the U-Net


def _stream(seed: int, *layer: int | str) -> np.random.Generator:
    """Draws for one layer, the same whichever other layers a box skips."""
    return np.random.default_rng([seed, *"/".join(map(str, layer)).encode()])


def lumen_distance(chest: Chest, grid: Grid, seed: int) -> Tensor:
    """The truth: signed distance in mm to the coronary lumen, which stops at the aortic wall and at calcium."""
    rng, balls = _stream(seed, "lumen"), chest.disease.open_lumen
    lumen = spheres(grid, balls)
    if lumen.min() == FAR_MM:
        return lumen
    lumen += rng.uniform(0.02, 0.08) * texture(grid, rng.uniform(1.5, 3), rng)
    core = spheres(grid, np.column_stack([balls[:, :3], np.clip(0.3, 0.55 * balls[:, 3], balls[:, 3])]))
    lumen = torch.minimum(torch.maximum(lumen, -spheres(grid, chest.disease.calcium)), core)
    return torch.maximum(lumen, -chest.heart.aorta.on(grid))


class _Painter:
    def __init__(self, chest: Chest, grid: Grid, aorta_hu: float, seed: int) -> None:
        self.chest, self.grid, self.blood, self.seed = chest, grid, aorta_hu, seed
        rng = _stream(seed, "soft tissue")
        self.fat, self.muscle = rng.triangular(-130, -100, 10), rng.uniform(30, 70)
        self.myocardium = self.muscle + aorta_hu * rng.uniform(0.04, 0.23)
        self.grain = texture(grid, rng.uniform(2, 6), rng)
        self.patches = texture(grid, rng.uniform(10, 25), rng)
        self.hu = self.fat + rng.uniform(3, 16) * self.grain
        self.tissue = torch.zeros(grid.shape, dtype=torch.uint8, device=grid.device)
        self.wall = spheres(grid, chest.disease.wall, 4.0)
        self.grooves = chest.grooves.on(grid)

    def paint(self, distance: Tensor, value: Tensor | float, tissue: Tissue | None = None) -> None:
        share = (distance * (-1 / float(self.grid.spacing.mean()))).add_(0.5).clamp_(0, 1)
        self.hu.lerp_(torch.as_tensor(value, dtype=torch.float32, device=self.grid.device), share)
        if tissue is not None:
            self.tissue.masked_fill_(distance < 0, tissue)

    def tubes(
        self, balls: np.ndarray, value: Tensor | float, tissue: Tissue | None = None, *, gap_mm: float = 0.3
    ) -> None:
        """Paint tubes that keep `gap_mm` from the coronary wall."""
        distance = spheres(self.grid, balls, 0.6)
        if distance.min() < 1:
            self.paint(torch.maximum(distance, gap_mm - self.wall), value, tissue)

    def near(self, field: Field, within_mm: float = 1.0) -> bool:
        return field.least_on(self.grid) < within_mm

    def surroundings(self) -> None:
        grid, thorax, rng = self.grid, self.chest.thorax, _stream(self.seed, "surroundings")
        uniform, sac, cage = rng.uniform, thorax.sac.on(grid), thorax.cage.on(grid)
        self.paint(uniform(25, 45) - cage, -1000)
        self.paint((cage - 10).abs() - uniform(5, 10) + 1.5 * self.patches, self.muscle)
        stray = torch.maximum(4 * (self.patches + uniform(0.3, 2)), uniform(1, 6) - sac)  # oesophagus, thymus, nodes
        self.paint(torch.maximum(stray, cage), self.muscle + uniform(0, 50))
        self.paint(2 * (self.grain + uniform(2.2, 3.5)), self.muscle)
        self.paint(thorax.organs.on(grid), self.muscle + uniform(0, 70) + 5 * self.grain)
        self.hu += (
            (1 - sac.abs() / 0.8).clamp_min(0) * uniform(0, 110) * (self.patches + 0.7).clamp(0, 1)
        )  # pericardium
        # Close up, these look just like the heart's own vessels, so they get the same classes.
        self.tubes(thorax.systemic_veins, self.muscle + self.blood * uniform(0, 0.5), Tissue.VEIN, gap_mm=2)
        self.tubes(thorax.systemic_arteries, self.blood * uniform(0.8, 1.05), Tissue.LUMEN, gap_mm=2)

    def lungs(self) -> None:
        thorax, uniform = self.chest.thorax, _stream(self.seed, "lungs").uniform
        if self.near(thorax.lung, 3):
            lung = torch.maximum(thorax.lung.on(self.grid), uniform(0.5, 2.5) - self.wall)
            self.paint(lung, -920 + 380 * uniform() ** 2 + uniform(15, 60) * self.grain, Tissue.OTHER)
            vessels = torch.maximum(spheres(self.grid, thorax.lung_vessels, 1.5), lung - uniform(0, 1.5))
            self.paint(vessels - uniform(-1, 1), self.muscle)  # the sheath that they share with airways
            self.paint(vessels, self.blood * (uniform(0.45, 1.15) + 0.1 * self.patches))

    def bones(self) -> None:
        uniform = _stream(self.seed, "bones").uniform
        if self.near(self.chest.thorax.bone, 3):
            bone = torch.maximum(self.chest.thorax.bone.on(self.grid) + 0.4 * self.grain, 2 - self.wall)
            self.paint(bone, uniform(400, 1100) + 150 * self.patches, Tissue.OTHER)
            self.paint(bone + uniform(0.6, 2), uniform(80, 320) + uniform(20, 110) * self.grain)

    def cavity(self, index: int, chamber: Chamber) -> tuple[Tensor, Tensor]:
        """Distances to a chamber's outer wall and to its blood."""
        rng = _stream(self.seed, "cavity", index)
        cavity = chamber.cavity.on(self.grid)
        if chamber.lobed:
            cavity += rng.uniform(0.6, 1.8) * texture(self.grid, rng.uniform(4, 8), rng)
        if chamber.wall_mm:  # thin walls give way to the arteries
            room_mm = rng.uniform(-3, 6) + 0.6 * self.chest.heart.traits.fat_mm
            cavity = -union(-cavity, self.grooves - room_mm, blend_mm=5)
            cavity = torch.maximum(cavity, min(chamber.wall_mm + rng.uniform(-0.1, 1.6), 3.5) - self.wall)
        outer = cavity - chamber.wall_mm
        if chamber.ridged:
            ridges = rng.uniform(0.8, 2.2) * (texture(self.grid, rng.uniform(1.8, 4.5), rng) + rng.uniform(-0.6, 0.3))
            cavity = torch.maximum(cavity, ridges - (cavity / rng.uniform(2, 7)).square())
        return outer, torch.maximum(cavity, 0.6 - self.wall)

    def heart(self) -> None:
        heart, rng = self.chest.heart, _stream(self.seed, "heart")
        uniform = rng.uniform
        right = uniform(0.2, 1.2) if rng.random() < 0.6 else uniform(0.15, 0.45)
        if heart.traits.flushed:
            right = uniform(50, 130) / self.blood
        level = {"left": uniform(0.88, 1.1), "right": right, "pulmonary": right * uniform(0.9, 1.15)}
        level["caval"] = right * uniform(0.8, 2.2)
        mixing = {"left": 0.02, "pulmonary": 0.03, "right": 0.3 * uniform() ** 2, "caval": uniform(0.05, 0.35)}
        iodine = min(self.blood, 1.22 * (self.blood - 50))  # else a faint scan's veins would outshine its arteries
        vein_hu = self.muscle + iodine * rng.triangular(0, 0.5, 0.68) * (1 + 0.07 * self.patches)
        swirl, muscle = texture(self.grid, uniform(3, 10), rng), self.myocardium + 6 * self.patches
        cavities = [(c, *self.cavity(i, c)) for i, c in enumerate(heart.chambers) if self.near(c.cavity, 7)]
        for _, outer, _ in cavities:
            self.paint(outer, muscle, Tissue.OTHER)
        self.paint(heart.left_ventricle.on(self.grid), muscle, Tissue.OTHER)
        for chamber, _, cavity in cavities:
            share = level[chamber.circulation]
            hu = max(60.0, self.blood * share) * (1 + mixing[chamber.circulation] * swirl)
            self.paint(cavity, hu, Tissue.POOL if share > _BRIGHT else Tissue.OTHER)
        self.tubes(heart.lobes, self.blood * level["left"], Tissue.POOL, gap_mm=uniform(0.5, 1.5))
        veins = torch.maximum(spheres(self.grid, self.chest.veins, 0.6), uniform(-0.1, 0.5) - self.wall)
        self.paint(torch.where(self.tissue == Tissue.POOL, FAR_MM, veins), vein_hu, Tissue.VEIN)

    def arteries(self, gain: float) -> None:
        chest, grid, uniform = self.chest, self.grid, _stream(self.seed, "arteries").uniform
        wall_mm, plaque_hu, calcium_hu = uniform(0.6, 1.8), uniform(10, 110), gain * self.blood + uniform(200, 1000)
        x, y, z = grid.coordinates()
        # Contrast fades towards the tips.
        fading = 1 - uniform(0, 0.22) * (((x * x + y * y + z * z).sqrt() - 20) / 80).clamp(0, 1)
        blood = self.blood * gain * uniform(0.92, 1.05) * fading * (1 + 0.03 * self.patches)
        lumen, aorta = lumen_distance(chest, grid, self.seed), chest.heart.aorta.on(grid)
        ax, ay, az = chest.heart.root_axis.tolist()
        below_valve = (ax * x + ay * y + az * z < -3) & (self.tissue == Tissue.POOL)
        leaflet = uniform(0.3, 1)
        self.paint(torch.where(below_valve, aorta.abs() - leaflet / 2, aorta - wall_mm), self.muscle + 20)
        self.tissue.masked_fill_((aorta < wall_mm) & (self.tissue == Tissue.LUMEN), Tissue.OTHER)
        self.paint(self.wall, torch.where(chest.heart.left_ventricle.on(grid) < 0, self.myocardium, plaque_hu))
        for plaque in chest.disease.plaques:
            if (inside := spheres(grid, plaque.wall, 0.6)).min() < 1:
                self.paint(inside, calcium_hu if plaque.make == "calcified" else plaque.hu + 15 * self.grain)
        calcium = torch.minimum(spheres(grid, chest.disease.calcium), spheres(grid, chest.thorax.calcium))
        self.paint(calcium, calcium_hu * (1 + 0.15 * self.patches), Tissue.OTHER)
        # One stroke for both, or a dark seam would cross each ostium.
        joint = torch.where((lumen < 0.5) & (aorta.abs() < 0.5), spheres(grid, chest.disease.open_lumen), lumen)
        self.paint(torch.minimum(joint, aorta), torch.where(aorta < 0, self.blood, blood))
        self.tissue.masked_fill_(aorta < 0, Tissue.POOL).masked_fill_(lumen < 0, Tissue.LUMEN)
        self.tubes(chest.thorax.metal, uniform(1500, 5000), Tissue.OTHER, gap_mm=1)
        if len(chest.disease.struts):
            self.paint(spheres(grid, chest.disease.struts, 0.4), uniform(1500, 4500))


def render(chest: Chest, grid: Grid, aorta_hu: float, seed: int, artery_gain: float) -> tuple[Tensor, Tensor]:
    """Density in HU and `Tissue` classes."""
    painter = _Painter(chest, grid, aorta_hu, seed)
    painter.surroundings()
    painter.lungs()
    painter.bones()
    painter.heart()
    painter.arteries(artery_gain)
    return painter.hu, painter.tissue
