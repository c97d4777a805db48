"""The files that `subtick bench --out` writes."""

from subtick.eval.report.folder import check_folder, write_report

__all__ = ["check_folder", "write_report"]
