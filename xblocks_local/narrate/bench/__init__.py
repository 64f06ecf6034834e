"""NARRATE's four benchmarks (section 6), on its folder or on a lab's own events."""

from collections.abc import Sequence
from pathlib import Path

from xblocks_local.corpus.narrate import SPLITS
from xblocks_local.corpus.tables import Source, describe
from xblocks_local.errors import InputError, some
from xblocks_local.files import StrPath, value_hash
from xblocks_local.models.profiles import DEFAULT_PROFILE
from xblocks_local.narrate.bench.baselines import BASELINES, Baseline
from xblocks_local.narrate.bench.protocol import Protocol
from xblocks_local.narrate.bench.results import COLUMNS, TABLE, Result, keep
from xblocks_local.narrate.bench.running import Bench
from xblocks_local.narrate.bench.tasks import SETTINGS, Setting
from xblocks_local.narrate.events import participants, read_events
from xblocks_local.parsing import check_outputs

__all__ = ["Protocol", "Result", "narrate_bench"]


def narrate_bench(
    source: Source,
    output: StrPath,
    *,
    tasks: Sequence[str] = (),
    baselines: Sequence[str] = (),
    protocol: Protocol | None = None,
    device: str | None = None,
    profile: str = DEFAULT_PROFILE,
    splits: Source | None = None,
    label_map: Source | None = None,
    clean: bool = False,
) -> list[Result]:
    """Run the `baselines` of the `tasks`, or all of them. What `output` already holds is not computed again.

    A task is `t1` to `t4`, or one setting such as `t2-fine`. `device` is CUDA if there is one, or else the CPU.
    """
    rows = _chosen([name.lower() for name in tasks], [name.lower() for name in baselines])
    events = read_events(source, splits=splits, label_map=label_map, clean=clean)
    if missing := [name for name in SPLITS if all(event.split != name for event in events)]:
        raise InputError(
            f"{describe(source)} has no {missing[0]} events. Make splits with `xblocks narrate split`, "
            "and name its table with --splits."
        )
    folder = Path(output)
    people = participants(events)
    places = {(people[event.id], event.split) for event in events if event.id in people and event.split}
    changes = {
        "other splits": splits is not None,
        "a participant in two splits": len(places) > len(dict(places)),
        "mapped labels": label_map is not None,
        "cleaned texts": clean,
    }
    bench = Bench(
        events,
        [name for name, given in changes.items() if given],
        folder,
        protocol or Protocol(),
        _device(device),
        profile,
    )
    check_outputs(folder, {TABLE: COLUMNS}, source)
    data = value_hash([event.model_dump(mode="json", exclude={"video"}) for event in events])
    results = []
    for setting, baseline in rows:
        results.append(bench.run(setting, baseline))
        keep(results[-1], folder, data)
    ran = {result.baseline for result in results if result.scores}
    if failed := [result for result in results if result.baseline not in ran and (baselines or not ran)]:
        raise InputError(f"{failed[0].baseline} was not run in {failed[0].setting}. {failed[0].not_run}")
    return results


def _chosen(tasks: Sequence[str], baselines: Sequence[str]) -> list[tuple[Setting, Baseline]]:
    names = sorted({name for setting in SETTINGS for name in (setting.task, setting.name)})
    if unknown := [name for name in tasks if name not in names]:
        raise InputError(f"There is no task {some(unknown)}. Choose from: {some(names, 20)}.")
    settings = [setting for setting in SETTINGS if not tasks or {setting.task, setting.name} & set(tasks)]
    rows = [(setting, baseline) for setting in settings for baseline in BASELINES if setting.task in baseline.tasks]
    offered = dict.fromkeys(baseline.name for _, baseline in rows)
    if unknown := [name for name in baselines if name not in offered]:
        raise InputError(f"These tasks have no baseline {some(unknown)}. Choose from: {some(offered, 30)}.")
    return [(setting, baseline) for setting, baseline in rows if not baselines or baseline.name in baselines]


def _device(name: str | None) -> str:
    if name == "cpu":
        return name

    import torch

    cards = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    offered = ["cuda", *cards, "cpu"] if cards else ["cpu"]
    if name and name not in offered:
        raise InputError(f"This machine has no device {name!r}. Give --device one of: {some(offered)}.")
    return name or offered[0]
