"""Writes models as a USDZ package, with OpenUSD's schemas for Gaussian splats, semantic labels and collisions."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from langsplat_st.exporting.models import Model, facts_of
from langsplat_st.geometry import Splats
from langsplat_st.geometry.boxes import UprightBox
from langsplat_st.support.errors import SetupError

try:
    from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics, UsdSemantics, UsdUtils, UsdVol, Vt
except ImportError as error:
    raise SetupError(
        "Writing USDZ needs the `usd` extra. In the project's folder: pip install '.[usd]'"
    ) from error

_THINNEST = 0.01  # of a collider's longest side


def write_usdz(models: Sequence[Model], units: str, path: Path) -> None:
    """`path` is in a scratch folder."""
    layer = path.with_name("scene.usdc")
    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    stage.GetRootLayer().customLayerData = {"units": units}
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/Scene").GetPrim())
    for model in models:
        name = re.sub(
            r"\W+", "_", f"{model.name} {model.thing.id if model.thing else ''}", flags=re.ASCII
        ).strip("_")
        node = UsdGeom.Xform.Define(stage, f"/Scene/{name if name[0].isalpha() else f'thing_{name}'}")
        node.AddTranslateOp().Set(Gf.Vec3d(*model.foot.tolist()))
        prim = node.GetPrim()
        prim.SetDisplayName(model.name)
        _add_splats(stage, prim.GetPath().AppendChild("splats"), model.splats)
        if model.thing and model.box:
            facts = {key: value for key, value in facts_of(model.thing).items() if value}
            prim.SetCustomData(facts)
            for taxonomy, label in {"class": model.name, "room": facts.get("room")}.items():
                if label:
                    UsdSemantics.LabelsAPI.Apply(prim, taxonomy).CreateLabelsAttr([label])
            _add_collider(stage, prim.GetPath().AppendChild("collider"), model.box)
    if not (stage.GetRootLayer().Export(str(layer)) and UsdUtils.CreateNewUsdzPackage(str(layer), str(path))):
        raise OSError("OpenUSD could not write it")


def _add_splats(stage: Any, path: Any, splats: Splats) -> None:
    """The schema takes linear scales and opacities, and each Gaussian's harmonics together."""
    field, (low, high) = UsdVol.ParticleField3DGaussianSplat.Define(stage, path), splats.means.aminmax(dim=0)
    field.CreatePositionsAttr(Vt.Vec3fArray.FromNumpy(splats.means.numpy()))
    # In memory, a Gf.Quatf has its real part last.
    field.CreateOrientationsAttr(
        Vt.QuatfArray.FromNumpy(normalize(splats.quats, eps=1e-30).roll(-1, 1).numpy())
    )
    field.CreateScalesAttr(Vt.Vec3fArray.FromNumpy(splats.scales.abs().clamp(min=1e-12).numpy()))
    field.CreateOpacitiesAttr(Vt.FloatArray.FromNumpy(splats.opacities.clamp(0, 1).numpy()))
    field.CreateRadianceSphericalHarmonicsDegreeAttr(splats.sh_degree)
    harmonics = Vt.Vec3fArray.FromNumpy(np.ascontiguousarray(splats.sh.flatten(0, 1)))
    attribute = field.CreateRadianceSphericalHarmonicsCoefficientsAttr(harmonics)
    attribute.SetMetadata("elementSize", splats.sh.shape[1])
    attribute.SetMetadata("interpolation", UsdGeom.Tokens.vertex)
    field.CreateExtentAttr([Gf.Vec3f(*low.tolist()), Gf.Vec3f(*high.tolist())])
    if (marks := splats.extras.get("made_up")) is not None and marks.any():
        primvar = UsdGeom.PrimvarsAPI(field).CreatePrimvar("made_up", Sdf.ValueTypeNames.BoolArray, "vertex")
        primvar.Set(Vt.BoolArray.FromNumpy(marks > 0))


def _add_collider(stage: Any, path: Any, box: UprightBox) -> None:
    cube, axes = UsdGeom.Cube.Define(stage, path), box.axes.clone()
    axes[1] = torch.linalg.cross(axes[2], axes[0])
    cube.CreateSizeAttr(1)
    cube.CreateExtentAttr([Gf.Vec3f(-0.5), Gf.Vec3f(0.5)])
    cube.CreatePurposeAttr(UsdGeom.Tokens.guide)  # so that it is not drawn
    cube.AddTranslateOp().Set(Gf.Vec3d(*box.centre.tolist()))
    cube.AddOrientOp().Set(Gf.Quatf(Gf.Matrix3d(*axes.flatten().tolist()).ExtractRotation().GetQuat()))
    cube.AddScaleOp().Set(Gf.Vec3f(*box.size.clamp(min=_THINNEST * float(box.size.max()) + 1e-9).tolist()))
    UsdPhysics.CollisionAPI.Apply(cube.GetPrim())
