"""Maintenance for people: `explain`, `rollout`, the pages and the metrics."""

from .explain import Explainer
from .nights import Nights
from .overview import Overview

__all__ = ["Explainer", "Nights", "Overview"]
