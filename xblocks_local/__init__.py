"""Label short texts offline with open-weight language models, and see how each kind is worded."""

from importlib import import_module
from typing import Any

from xblocks_local.offline import go_offline

go_offline()

# Loaded on first use, so that importing the package costs nothing.
_PUBLIC = {
    "InputError": "errors",
    "run_all": "report.job",
    "write_report": "report.job",
    "load_taxonomy": "taxonomy",
    "pull_models": "models.pull",
    "list_models": "models.inventory",
    "check_models": "models.check",
    "pack_models": "models.bundle",
    "unpack_models": "models.bundle",
    "analyse_lexicon": "lexicon",
    "analyse_syntax": "syntax",
    "generate": "syntax.generation",
    "open_run": "runs",
    "export": "runs.export",
    "classify": "labelling.classify",
    "explain": "labelling.explain",
    "check_prompt": "labelling.prompt_check",
    "fit_taxonomy": "fit.pipeline",
    "sample": "evaluation.sampling",
    "merge_ratings": "evaluation.sheets",
    "consensus_sheet": "evaluation.sheets",
    "correct": "evaluation.sheets",
    "evaluate": "evaluation.evaluating",
    "compare": "evaluation.comparing",
    "export_batch": "evaluation.batch_requests",
    "annotate": "annotation",
    "open_annotations": "annotation",
    "fit_tagger": "annotation.fitting",
    "export_tasks": "annotation.review",
    "import_reviews": "annotation.review",
    "narrate_stats": "narrate.stats",
    "split_events": "narrate.splitting",
    "clean_transcripts": "narrate.cleaning",
    "narrate_bench": "narrate.bench",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
