"""Prompts and their answers."""

from litfeed.datamodules.instruction.datamodule import InstructionDataModule

__all__ = ["InstructionDataModule"]
