"""`xblocks run`, the main job, and `xblocks report`."""

from typing import Annotated, Any

import typer

from xblocks_local.cli import options
from xblocks_local.cli.wording import GrammarPath

app = typer.Typer()

Prior = Annotated[float, typer.Option(help="The strength of the key words' prior; see `lexicon`.")]
Keep = Annotated[list[str] | None, typer.Option(help="Stop words to allow as key words: front,behind.")]
Drop = Annotated[list[str] | None, typer.Option(help="Words to leave out of the key words.")]


@app.command()
def run(
    source: options.Input,
    output: options.NewRun,
    taxonomy: options.TaxonomyPath = None,
    profile: options.ProfileName = "compact",
    mode: options.ModeName = None,
    prompt: options.PromptPath = None,
    multi_label: options.MultiLabel = False,
    all_voters: options.AllVoters = False,
    update: options.Update = False,
    text_column: options.TextColumn = None,
    id_column: options.IdColumn = None,
    split: options.Split = None,
    limit: options.Limit = None,
    ray: options.RayAddress = None,
    prior: Prior = 1.0,
    keep: Keep = None,
    drop: Drop = None,
    grammar: GrammarPath = None,
) -> None:
    """The main job: label each text, find each label's words and grammar, and write the report."""
    arguments: dict[str, Any] = dict(locals()) | {"keep": keep or (), "drop": drop or ()}
    from xblocks_local.cli.summaries import show_run
    from xblocks_local.parsing.pipeline import spare_torch
    from xblocks_local.report.job import run_all
    from xblocks_local.runs.run import REPORT
    from xblocks_local.terminal import say

    spare_torch()
    show_run(run_all(**arguments))
    say(f"Report: {output / REPORT}")


@app.command()
def report(
    run: options.RunFolder,
    prior: Prior = 1.0,
    keep: Keep = None,
    drop: Drop = None,
    grammar: GrammarPath = None,
) -> None:
    """Write a run's report and figures anew, from its present labels, evaluation and comparison."""
    from xblocks_local.parsing.pipeline import spare_torch
    from xblocks_local.report.job import write_report
    from xblocks_local.terminal import say

    spare_torch()
    say(f"Report: {write_report(run, prior=prior, keep=keep or (), drop=drop or (), grammar=grammar)}")
