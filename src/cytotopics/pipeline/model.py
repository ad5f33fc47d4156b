"""The frozen model of an earlier run, read for projecting."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from cytotopics.cells.labelling import ClusterNames
from cytotopics.cells.step import Step
from cytotopics.cells.steps import frozen_steps
from cytotopics.errors import InputError
from cytotopics.frozen import Frozen
from cytotopics.store.folder import open_model
from cytotopics.store.stored import Stored
from cytotopics.topics.projection import Topics


class PanelNames(Frozen):
    names: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    """It has no cells, samples or patients. One trained on counts has only `topics`.

    With `panels`, the steps and names are in each panel's own model.
    """

    steps: tuple[Step, ...]
    names: ClusterNames | None
    topics: Topics
    files: list[Path]
    panels: dict[str, "Model"] = field(default_factory=dict)


def read_model(folder: Path) -> Model:
    """Read the model of a results folder, or a `model/` folder by itself."""
    stored, files = open_model(folder)
    topics, panels = stored.model("topics", Topics), stored.model("panels", PanelNames)
    if topics is None:
        raise InputError(f"{folder} holds no topic model yet. Run its study past `topics`.")

    def of(parts: Stored) -> Model:
        return Model(frozen_steps(parts), parts.model("names", ClusterNames), topics, files)

    names = panels.names if panels else ()
    return replace(of(stored), panels={name: of(stored.of_panel(name)) for name in names})
