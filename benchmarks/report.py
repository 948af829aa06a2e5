"""A run's folder, its JSON and its printed summary."""

import json
import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import torch


def fresh_folder(out: Path, name: str) -> Path:
    """An empty folder, so that nothing from an earlier run is taken for this one's."""
    folder = out / name
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def progress(number: int, total: int, name: str) -> None:
    click.echo(f"[{number}/{total}] {name}", err=True)


def publish(folder: Path, summary: Mapping[str, Any], failures: Sequence[str], **details: Any) -> None:
    """Write everything and print the summary. Any failure fails the run, as the figures then leave something out."""
    report = {**summary, "failures": list(failures), **details}
    (folder / "figures.json").write_text(json.dumps(report, indent=2, allow_nan=False) + "\n")
    click.echo(json.dumps(_rounded(summary), indent=2))
    click.echo(f"Figures, contact sheets and videos are in {folder}", err=True)
    if failures:
        raise click.ClickException("\n".join(["The figures are incomplete:", *failures]))


def _rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _rounded(each) for name, each in value.items()}
    return round(value, 4) if isinstance(value, float) else value


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.processor() or platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "load_before": os.getloadavg()[0],
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "torch": torch.__version__,
    }
