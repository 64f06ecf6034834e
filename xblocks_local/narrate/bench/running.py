"""Running one baseline in one setting, seed by seed. A trial that is on disk is not run again."""

import json
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from xblocks_local.corpus.narrate import Event
from xblocks_local.errors import InputError
from xblocks_local.files import value_hash, write_json
from xblocks_local.models.profiles import DEFAULT_PROFILE
from xblocks_local.models.store import weights_hash
from xblocks_local.narrate.bench.baselines import Baseline
from xblocks_local.narrate.bench.protocol import METHOD, Protocol
from xblocks_local.narrate.bench.results import Result
from xblocks_local.narrate.bench.scoring import Scorer
from xblocks_local.narrate.bench.tasks import Setting, Trial, examples

_EXTRA = {"video": ("av",), "explanation": ("bert_score", "nltk", "rouge_score", "sacrebleu")}


class Bench:
    """`changes` says how the events were altered, which departs from the protocol in every row."""

    def __init__(
        self, events: Sequence[Event], changes: list[str], folder: Path, protocol: Protocol, device: str, profile: str
    ) -> None:
        self._events, self._changes, self._folder, self._protocol = events, changes, folder, protocol
        self._device, self._profile = device, profile
        self._scorer = Scorer(protocol, device)

    def run(self, setting: Setting, baseline: Baseline) -> Result:
        """A baseline that lacks a model, a library or usable events comes back as not run, with the reason."""
        result = Result(setting.name, baseline.name, departures=self._departures(setting, baseline))
        try:
            self._fill(result, setting, baseline)
        except InputError as error:
            result.not_run, result.seeds, result.scores = str(error), [], []
        return result

    def _fill(self, result: Result, setting: Setting, baseline: Baseline) -> None:
        sees_video = "video" in baseline.needs
        if not all(map(find_spec, _EXTRA.get(setting.target, ()) + (_EXTRA["video"] if sees_video else ()))):
            raise InputError("It needs an extra. Run: pip install 'xblocks-local[narrate]'")
        parts, left_out = examples(self._events, setting, baseline.needs, self._videos if sees_video else {})
        result.sizes, result.left_out = {name: len(part) for name, part in parts.items()}, dict(left_out)
        if empty := [name for name, part in parts.items() if not part]:
            raise InputError(f"No {empty[0]} event has what it needs.")
        model = self._protocol.source(baseline.model) if baseline.model else Path()
        classes = setting.classes(self._events)
        inputs = value_hash(
            [
                METHOD,
                classes,
                [[vars(row) for row in part] for part in parts.values()],
                [weights_hash(model), self._protocol.training] if baseline.model else None,
            ]
        )
        result.seeds = list(self._protocol.seeds) if baseline.seeded else []
        for seed in result.seeds or [0]:
            name = "-".join([baseline.name, *([f"seed{seed}"] if baseline.seeded else [])])
            trial = Trial(
                setting=setting,
                classes=classes,
                train=parts["train"],
                validation=parts["validation"],
                test=parts["test"],
                protocol=self._protocol,
                seed=seed,
                title=f"{setting.name} {name}",
                model=model,
                device=self._device,
                profile=self._profile,
            )
            path = self._folder / "trials" / setting.name / f"{name}-{inputs[:12]}.json"
            result.scores.append(self._scores(trial, baseline, path))

    def _scores(self, trial: Trial, baseline: Baseline, path: Path) -> dict[str, float]:
        """Answers are saved before they are scored. Our own models answer afresh, since a release changes them."""
        stored: dict[str, Any] = json.loads(path.read_bytes()) if path.is_file() else {}
        if baseline.is_ours or not stored:
            answers = dict(zip((row.id for row in trial.test), baseline.answer(trial), strict=True))
            if answers != stored.get("answers"):
                write_json(path, stored := {"answers": answers})
        scorer = self._scorer.texts.identity if trial.setting.target == "explanation" else ""
        if stored.get("scorer") != scorer:
            stored |= {"scorer": scorer, "scores": self._scorer.score(trial, list(stored["answers"].values()))}
            write_json(path, stored)
        return stored["scores"]

    @cached_property
    def _videos(self) -> dict[str, list[float]]:
        if not any(Path(event.video).is_file() for event in self._events):
            return {}
        model = self._protocol.source("clip")

        from xblocks_local.narrate.bench.video import video_vectors

        return video_vectors(self._events, model, self._device, self._folder / "videos")

    def _departures(self, setting: Setting, baseline: Baseline) -> list[str]:
        """How this row differs from the paper's protocol."""
        ours, paper = self._protocol, Protocol()
        roles = [*baseline.models, *(["bertscore"] if setting.target == "explanation" else [])]
        found = [f"{role}={ours.model(role)}" for role in roles if ours.model(role) != paper.model(role)]
        if baseline.seeded and ours.seeds != paper.seeds:
            found.append(f"seeds={','.join(map(str, ours.seeds))}")
        if baseline.is_ours and setting.target != "explanation" and self._profile != DEFAULT_PROFILE:
            found.append(f"profile={self._profile}")
        used = ours.training if baseline.fine_tunes else {"max_length": ours.max_length} if baseline.model else {}
        found += [f"{name}={value}" for name, value in used.items() if value != paper.training[name]]
        return found + self._changes
