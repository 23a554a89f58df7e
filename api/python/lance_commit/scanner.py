"""A planned read, and its options."""

from .reading._scanner import Columns, Scanner, ScanOptions
from .reading._selection import Filter

__all__ = ["Columns", "Filter", "ScanOptions", "Scanner"]
