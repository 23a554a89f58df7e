"""A planned read, and its options."""

from .reading._scanner import Columns, Scanner, ScanOptions

__all__ = ["Columns", "ScanOptions", "Scanner"]
