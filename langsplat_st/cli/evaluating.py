"""The `eval`, `fetch` and `reproduce` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from langsplat_st.cli import console, options
from langsplat_st.render.spp import parse_spps
from langsplat_st.support.progress_bars import progress_bars

if TYPE_CHECKING:
    from langsplat_st.evaluation.results import Results

Spps = Annotated[
    str,
    typer.Option(
        "--spp", metavar="LIST", help="The methods to score: sorted, or numbers of samples per pixel (SPP)."
    ),
]
Seeds = Annotated[int, typer.Option(min=1, max=1000, help="How many random seeds to run at each SPP.")]
DataSet = Annotated[
    str, typer.Argument(metavar="NAME", help="The data set: lerf_ovs, or the path of your own manifest.")
]
From = Annotated[
    Path | None,
    typer.Option("--from", metavar="PATH", help="Use this local zip or folder instead of downloading."),
]
_SPPS = "sorted,1,4,16"


def evaluate(
    folders: Annotated[list[Path], typer.Argument(metavar="SCENE...")],
    labels: Annotated[
        Path, typer.Option(metavar="DIR", help="One scene's labels, or a folder of such folders.")
    ],
    spp: Spps = _SPPS,
    resolve: options.ResolvedToo = False,
    seeds: Seeds = 5,
    blend_first: Annotated[
        bool,
        typer.Option(
            "--blend-first", help="Render feature maps first, then score each pixel against the query."
        ),
    ] = False,
    output: options.RunFolder = None,
    embedder: options.TextModel = None,
    ray: options.Ray = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Score localisation and segmentation by LangSplat's protocol, sorted and at each SPP."""
    from langsplat_st.evaluation import api

    with options.runs_folder(output) as folder:
        results = api.evaluate(
            folders,
            labels,
            spp=spp,
            resolve=resolve,
            seeds=seeds,
            blend_first=blend_first,
            output=folder,
            embedder=embedder,
            ray=ray,
            device=device,
        )
    _show(results, results.table, as_json)


def fetch(
    name: DataSet,
    source: From = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="DIR", help="Where to put the data set. By default, data/NAME."
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Download a data set, or import a local copy, and check it against its manifest."""
    from langsplat_st.evaluation import fetching
    from langsplat_st.evaluation.manifests import load_manifest

    manifest = load_manifest(name)
    folder = output or Path("data", manifest.name)
    fetching.fetch(manifest, folder, source)
    sentence = f"{manifest.name} is in {folder}, and fits its manifest. Licence: {manifest.licence}"
    console.show({"folder": str(folder), "scenes": list(manifest.scenes)}, sentence, as_json)


def reproduce(
    name: DataSet,
    source: From = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the data set is kept. By default, data/NAME.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="DIR", help="Where to write scenes and results. By default, runs/NAME."
        ),
    ] = None,
    preset: options.Preset = "default",
    set: options.Changes = None,
    steps: options.Steps = None,
    hold_out: Annotated[
        bool,
        typer.Option(
            "--hold-out", help="Leave the labelled views out of the build. The papers keep them in."
        ),
    ] = False,
    spp: Spps = _SPPS,
    resolve: options.ResolvedToo = False,
    seeds: Seeds = 5,
    overwrite: options.Overwrite = False,
    ray: options.Ray = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Fetch a data set, build all its scenes, and print its table. Run it again to resume."""
    from langsplat_st.building.settings import load_settings
    from langsplat_st.evaluation import fetching, reproduction
    from langsplat_st.evaluation.manifests import load_manifest
    from langsplat_st.evaluation.run import EvaluationSettings
    from langsplat_st.support import devices
    from langsplat_st.support.ray_cluster import job_runner

    manifest = load_manifest(name)
    load_settings(preset, set or ())  # report invalid settings before the download, not after it
    settings, resolved = EvaluationSettings(parse_spps(spp), seeds, resolve=resolve), devices.resolve(device)
    data, output = data or Path("data", manifest.name), output or Path("runs", manifest.name)
    fetching.fetch(manifest, data, source)
    with (
        job_runner(ray, resolved, cluster_gpus=device.lower() != "cpu") as runner,
        progress_bars() as progress,
    ):
        results, table = reproduction.reproduce(
            manifest,
            data,
            output,
            preset=preset,
            changes=set or (),
            steps=steps,
            hold_out=hold_out,
            overwrite=overwrite,
            settings=settings,
            device=resolved,
            runner=runner,
            progress=progress,
        )
    _show(results, table, as_json)


def _show(results: "Results", table: str, as_json: bool) -> None:
    console.show(
        results.as_json() | {"folder": str(results.folder)},
        f"{table}\n{results.comparison}\nLogged in {results.folder}",
        as_json,
    )
