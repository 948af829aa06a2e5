"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from animator.options import Precision

PATH = click.Path(path_type=Path, readable=False)  # the API checks files, and words the errors

device = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
precision = click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    default="auto",
    show_default=True,
    help="auto is fp16 on CUDA, bf16 on a CPU that has it, and otherwise fp32.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")


def output(default: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option("-o", "--output", type=PATH, help=f"The file to write.  [default: {default}]")
