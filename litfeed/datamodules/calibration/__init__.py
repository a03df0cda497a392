"""Calibration, which chooses its rows before it tokenizes them."""

from litfeed.datamodules.calibration.datamodule import CalibrationDataModule

__all__ = ["CalibrationDataModule"]
