"""The contents of `centerlines.json` and `result.json`."""

from importlib.metadata import version
from typing import Any

from corotree.pipeline.cascade.result import Segmentation
from corotree.pipeline.outputs.legend import LABELS
from corotree.transforms.anatomy.doubts import Unjudged
from corotree.transforms.anatomy.names import Anatomy
from corotree.transforms.anatomy.stenoses import Stenosis
from corotree.transforms.lesions import gensini, severity, vessel_points, worst_percent

FORMAT_VERSION = 2


def centerlines_summary(anatomy: Anatomy) -> dict[str, Any]:
    tree = anatomy.tree
    return {
        "points_ras": tree.points_ras.round(3).tolist(),
        "parent": tree.parent.tolist(),
        "radius_mm": tree.radius_mm.round(3).tolist(),
        "bridged": tree.bridged.tolist(),
        "vessel": anatomy.vessel.tolist(),
        "part": anatomy.part.tolist(),
        "dominance": anatomy.dominance,
    }


def _lesion(stenosis: Stenosis) -> dict[str, Any]:
    return {
        "vessel": stenosis.vessel,
        "part": stenosis.part,
        "percent": stenosis.percent,
        "band": stenosis.band,
        "at_ras": stenosis.at_ras.round(2).tolist(),
        "at_mm": round(stenosis.at_mm, 1),
        "length_mm": round(stenosis.length_mm, 1),
        "minimal_area_mm2": round(stenosis.minimal_area_mm2, 2),
        "minimal_diameter_mm": round(stenosis.minimal_diameter_mm, 2),
        "reference_mm": round(stenosis.reference_mm, 2),
        "doubts": list(stenosis.doubts),
    }


def _stretch(stretch: Unjudged) -> dict[str, Any]:
    return {
        "vessel": stretch.vessel,
        "reason": stretch.reason,
        "from_mm": round(stretch.from_mm, 1),
        "to_mm": round(stretch.to_mm, 1),
        "at_ras": stretch.at_ras.round(2).tolist(),
    }


def _vessels(found: Segmentation) -> dict[str, dict[str, Any]]:
    """A vessel's worst stenosis is 0 only if all of it that is wide enough to grade could be judged."""
    worst, edge_mm, vessels = worst_percent(found.lesions), found.tree.edge_mm, {}
    doubted = {stretch.vessel for stretch in found.unjudged}
    for name, nodes in found.anatomy.named.items():
        judged_mm = float(edge_mm[nodes] @ found.judged[nodes])
        vessels[name] = {
            "label": LABELS[name],
            "length_mm": round(float(edge_mm[nodes].sum()), 1),
            "judged_mm": round(judged_mm, 1),
            "worst_percent": worst.get(name, 0.0 if judged_mm and name not in doubted else None),
        }
    return vessels


def _scores(found: Segmentation) -> dict[str, Any]:
    """As for a report. With a main artery missing or cut short there is no sum, which would read as mild disease."""
    points = vessel_points(found.lesions)
    score = sum(points.values())
    sums = {"score": score, "severity": severity(score), "gensini": gensini(found.lesions)}
    return {"points": points, **(sums if found.whole else dict.fromkeys(sums))}


def result_summary(found: Segmentation) -> dict[str, Any]:
    root = found.root
    return {
        "format_version": FORMAT_VERSION,
        "status": "flagged" if found.flags else "ok",
        "flags": found.flags,
        "warnings": found.warnings,
        "aorta_hu": round(root.mean_hu, 1),
        "calcium_threshold_hu": round(root.calcium_hu, 1),
        "aortic_root_ras": root.centre_ras.round(1).tolist(),
        "ostia_ras": found.ostia_ras.round(1).tolist(),
        "detached_ras": found.detached_ras.round(1).tolist(),
        "bridges_ras": found.bridges_ras.round(1).tolist(),
        "centerline_length_mm": round(float(found.tree.edge_mm.sum()), 1),
        "dominance": found.anatomy.dominance,
        "vessels": _vessels(found),
        "lesions": list(map(_lesion, found.stenoses)),
        "not_judged": list(map(_stretch, found.unjudged)),
        **_scores(found),
        "versions": {name: version(name) for name in ("corotree", "monai", "torch")},
        "weights_sha256": found.weights_sha256,
    }
