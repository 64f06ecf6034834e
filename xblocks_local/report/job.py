"""The main job, and its report: one HTML file, with its figures as SVG and PDF beside it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xblocks_local.corpus.tables import Source
from xblocks_local.evaluation.display import agreement_table, shown
from xblocks_local.evaluation.results import read_result
from xblocks_local.files import StrPath, write_text
from xblocks_local.labelling.classify import classify
from xblocks_local.models.parser import require_parser
from xblocks_local.report.blocks import CLEAR_Z, Wording, analyse_blocks
from xblocks_local.report.figures import write_figures
from xblocks_local.report.overview import summarise
from xblocks_local.report.page import render
from xblocks_local.report.rows import choose_rows
from xblocks_local.runs import Run, open_run
from xblocks_local.runs.run import REPORT, writing
from xblocks_local.syntax.grammar import load_grammar

FIGURES = "figures"


def run_all(
    source: Source,
    output: StrPath,
    *,
    prior: float = 1.0,
    keep: Iterable[str] = (),
    drop: Iterable[str] = (),
    grammar: StrPath | None = None,
    **options: Any,
) -> Run:
    """Classify a corpus, or carry on with the run that is there, then write its blocks and report.

    `options` are those of `classify`, and the rest are those of `write_report`.
    """
    require_parser()
    load_grammar(grammar)
    run = classify(source, output, **options)
    write_report(run, prior=prior, keep=keep, drop=drop, grammar=grammar)
    return run


def write_report(
    run: StrPath | Run,
    *,
    prior: float = 1.0,
    keep: Iterable[str] = (),
    drop: Iterable[str] = (),
    grammar: StrPath | None = None,
) -> Path:
    """Write a run's block tables, figures and report from its present labels. Gives the report's path.

    `prior`, `keep` and `drop` go to `analyse_lexicon`, and `grammar` to `analyse_syntax`.
    """
    folder = open_run(run).path
    with writing(folder):
        current = open_run(folder)  # `run` may remember a state from before the lock
        evaluation, comparison = read_result(current, "evaluation"), read_result(current, "comparison")
        blocks = analyse_blocks(current, Wording.of(prior, keep, drop, grammar))
        rows, votes = current.labels(others=False), current.votes()
        overview = summarise(rows, votes, current.taxonomy)
        blocks.arrange([label["label"] for label in overview.labels])
        measured = evaluation.result if evaluation and not evaluation.stale else None
        write_figures(folder / FIGURES, overview, blocks, measured)
        page = render(
            "page",
            {"shown": shown, "agreement_table": agreement_table},
            clear_z=CLEAR_Z,
            info=current.info,
            folder=folder.resolve().name,
            overview=overview,
            blocks=blocks,
            evaluation=evaluation,
            comparison=comparison,
            table=choose_rows(rows, votes),
        )
        write_text(folder / REPORT, page)
    return folder / REPORT
