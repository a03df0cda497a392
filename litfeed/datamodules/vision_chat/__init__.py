"""Chats about images."""

from litfeed.datamodules.vision_chat.datamodule import VisionChatDataModule

__all__ = ["VisionChatDataModule"]
