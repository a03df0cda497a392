"""PyTorch Lightning DataModules for language-model work."""
