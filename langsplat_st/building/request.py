"""Checks a build request, and dispatches it by the kind of source: splats, a capture, or an imported field."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from langsplat_st.building import bare, imports, sources
from langsplat_st.building.features import ModelFeatures
from langsplat_st.building.forecast import Forecast
from langsplat_st.building.identity import Views, require_same_source
from langsplat_st.building.langsplat.file_features import FileFeatures
from langsplat_st.building.langsplat.language_features import LanguageFeatures
from langsplat_st.building.langsplat.model_folder import looks_like_a_model
from langsplat_st.building.pipeline import Source, build_scene
from langsplat_st.building.settings import Settings, load_settings
from langsplat_st.capture.camera_files import read_cameras
from langsplat_st.capture.capture import Capture, find_poses
from langsplat_st.capture.footage import Footage, capture_of
from langsplat_st.capture.opening import CAPTURE_SUFFIXES, opened_capture
from langsplat_st.formats.splat_files import SUFFIXES, is_splat_file, load_splats
from langsplat_st.geometry import Camera, Splats
from langsplat_st.geometry.boxes import checked_corners
from langsplat_st.render.renderer import Renderer
from langsplat_st.scene import storage
from langsplat_st.support.errors import InputError
from langsplat_st.support.jobs import JobRunner
from langsplat_st.support.progress import Progress
from langsplat_st.training.schedule import default_schedule
from langsplat_st.views.plan import ViewPlan, plan_views
from langsplat_st.views.up import parse_up

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildRequest:
    """The options of a build. Fields are named after the arguments of `ls.build`; `changes` is its `set`."""

    source: Path
    output: Path
    splats: Path | None = None
    preset: str = "default"
    changes: Sequence[str] = ()
    hold_out: Path | None = None
    steps: int | None = None
    model: str | None = None
    features: Path | None = None
    autoencoder: Path | None = None
    reuse_features: bool = True
    up: str | None = None
    region: object = None
    cameras: Path | Mapping[str, Camera] | None = None
    spz_frame: str | None = None
    lod: int | None = None
    overwrite: bool = False
    training_folder: Path | None = None  # where trained splats are kept; by default, the scene folder


def carry_out(
    request: BuildRequest, device: torch.device, runner: JobRunner, progress: Progress
) -> storage.Contents:
    storage.check_writable(request.output)
    if is_splat_file(request.source) and not request.splats:
        return _from_splat_file(request, device, runner, progress)
    _refuse(request, "a source that has cameras", "up", "region", "cameras")
    if not request.splats:
        _refuse(request, "a source that is not a splat file", "spz_frame", "lod")
        if request.features:
            raise InputError(
                f"{request.features}: give the splats that these features belong to, with `splats`."
            )
    if looks_like_a_model(request.source) and not find_poses(request.source):
        return _from_langsplat(request)
    if (
        request.source.is_file()
        and not request.splats
        and request.source.suffix.lower() not in CAPTURE_SUFFIXES
    ):
        raise InputError(f"{request.source}: expected splats ({', '.join(SUFFIXES)}), a video or a capture.")
    _refuse(request, "a capture", "autoencoder")
    with opened_capture(request.source) as found:
        return _from_capture(request, found, device, runner, progress)


def _from_splat_file(
    request: BuildRequest, device: torch.device, runner: JobRunner, progress: Progress
) -> storage.Contents:
    _refuse(request, "a splat file", "hold_out", "steps", "autoencoder")
    settings, up = _settings(request), None if request.up is None else parse_up(request.up)
    progress = Forecast(progress, settings, device)
    splats = load_splats(request.source, spz_frame=request.spz_frame, lod=request.lod)
    guard = _guard(request, None, splats)
    given = (
        read_cameras(request.cameras, splats.offset) if isinstance(request.cameras, Path) else request.cameras
    )
    region = None if request.region is None else checked_corners("region", request.region, splats.offset)

    def planner(renderer: Renderer) -> ViewPlan:
        limits = settings.views.count, settings.views.coverage
        return plan_views(renderer, str(request.source), *limits, up, progress, region, given)

    if request.features:
        plan = planner(Renderer(splats, device))
        source = Source(request.source.stem, splats, plan.cameras, {}, plan=plan)
        return _stored(
            request, imports.from_features(source, request.features, request.model, settings), guard
        )
    prepare = bare.from_splats(request.source, splats, planner, request.output, device)
    models = ModelFeatures(request.output, settings, runner)
    return build_scene(prepare, request.output, settings, models, device, progress, guard)


def _from_langsplat(request: BuildRequest) -> storage.Contents:
    if request.splats:
        raise InputError(
            f"{request.source}: this is a trainer's output. With `splats`, give the folder of photos and poses."
        )
    _refuse(request, "a LangSplat model", "hold_out", "steps")
    scoring = _settings(request, "langsplat")
    contents = imports.from_langsplat(request.source, request.autoencoder, request.model, scoring)
    return _stored(request, contents, _guard(request, contents.cameras, contents.splats))


def _stored(request: BuildRequest, contents: storage.Contents, guard: Callable[[], None]) -> storage.Contents:
    with storage.locked(request.output):
        guard()
        storage.write(request.output, contents)
    return contents


def _guard(request: BuildRequest, views: Views, splats: Splats | None) -> Callable[[], None]:
    """Checks that the output may be replaced. Returns the check, for the build to repeat once it has the lock."""

    def guard() -> None:
        if not request.overwrite:
            require_same_source(request.output, views, splats, request.training_folder or request.output)

    guard()
    return guard


def _refuse(request: BuildRequest, case: str, *options: str) -> None:
    for option in options:
        if getattr(request, option) is not None:
            raise InputError(f"`{option}` has no meaning with {case}.")


def _settings(request: BuildRequest, usual: str = "default") -> Settings:
    model = [f"embedder.model={request.model}"] if request.model else []
    return load_settings(usual if request.preset == "default" else request.preset, [*request.changes, *model])


def _from_capture(
    request: BuildRequest,
    found: Capture | Footage,
    device: torch.device,
    runner: JobRunner,
    progress: Progress,
) -> storage.Contents:
    settings = _settings(request)
    progress = Forecast(progress, settings, device)
    if request.splats:
        _refuse(request, "`splats`", "steps")
        splats = load_splats(request.splats, spz_frame=request.spz_frame, lod=request.lod)
        capture, may_turn = capture_of(request.splats, found), request.spz_frame is None
        prepare = sources.with_splats(capture, request.splats, splats, request.hold_out, device, may_turn)
        guard = _guard(request, capture.cameras, prepare().splats)
    else:
        guard = _guard(request, found if isinstance(found, Footage) else found.cameras, None)
        schedule, folder = (
            default_schedule(device, steps=request.steps),
            request.training_folder or request.output,
        )
        prepare = sources.from_photos(found, request.hold_out, folder, schedule, device, progress)
    if request.features:
        _refuse(request, "`features`", "hold_out")
        return _stored(
            request, imports.from_features(prepare(), request.features, request.model, settings), guard
        )

    changed = {change.partition("=")[0].strip() for change in request.changes}
    reuse = request.reuse_features and "segmenter.model" not in changed
    ready = LanguageFeatures(found) if isinstance(found, Capture) and reuse else None
    if ready is None or not ready.views:
        models = ModelFeatures(request.output, settings, runner)
        return build_scene(prepare, request.output, settings, models, device, progress, guard)
    # Attribute the feature files to the configured model only if the user chose it. The default preset's model says
    # nothing about what made them.
    chosen = (
        settings.embedder.model != load_settings().embedder.model
        or request.model
        or "embedder.model" in changed
    )
    features = FileFeatures(
        ready, imports.text_model(settings.embedder.model if chosen else None, ready.width, ready.folder)
    )
    log.info(
        "Using %s, as features of %s. `reuse_features=False` makes new ones.",
        ready.folder,
        features.embedder.name,
    )

    def with_features_only() -> Source:
        source = prepare()
        assert source.pictures is not None
        if len(ready.views) < len(source.pictures):
            log.warning(
                "Only %d of the %d photos have features there.", len(ready.views), len(source.pictures)
            )
        if set(ready.views) <= set(source.held_out):
            raise InputError(f"{ready.folder}: every view that has features is held out.")
        return replace(source, pictures={view: source.pictures[view] for view in ready.views})

    return build_scene(with_features_only, request.output, settings, features, device, progress, guard)
