"""Layouts as values: maps from the indices of an array to the places of its elements."""

from tegula.language._views import View
from tegula.layout._values import ComposedLayout, Layout, Swizzle

__all__ = ["ComposedLayout", "Layout", "Swizzle", "View"]
