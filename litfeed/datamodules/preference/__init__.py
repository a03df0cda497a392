"""Chosen and rejected answers, for DPO and its relatives."""

from litfeed.datamodules.preference.datamodule import PreferenceDataModule

__all__ = ["PreferenceDataModule"]
