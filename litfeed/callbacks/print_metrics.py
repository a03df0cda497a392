"""A lasting record of validation in the terminal, where a progress bar shows only the latest."""

from lightning.pytorch import Callback, LightningModule, Trainer


class PrintMetrics(Callback):
    """Prints the metrics after each validation, the one before training included."""

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = "  ".join(f"{name} {float(value):.3f}" for name, value in sorted(trainer.callback_metrics.items()))
        pl_module.print(f"step {trainer.global_step:>4}  {metrics}")
