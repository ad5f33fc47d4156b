"""Latent Dirichlet allocation on a table of samples by clusters."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cytotopics.topics.analysis import TopicAnalysis, analyse_topics
    from cytotopics.topics.estimator import TopicModel
    from cytotopics.topics.projection import FrozenTopics
    from cytotopics.topics.stratification import stratify

__all__ = ["FrozenTopics", "TopicAnalysis", "TopicModel", "analyse_topics", "stratify"]

# Imported on first use, as most of them wait for scikit-learn.
_HOMES = {
    "FrozenTopics": "projection",
    "TopicAnalysis": "analysis",
    "TopicModel": "estimator",
    "analyse_topics": "analysis",
    "stratify": "stratification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
