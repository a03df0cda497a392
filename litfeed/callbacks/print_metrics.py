"""A callback that prints the validation metrics."""

from lightning.pytorch import Callback, LightningModule, Trainer


class PrintMetrics(Callback):
    """Prints one line of metrics after each validation, including the sanity check before training.

    The lines stay in the terminal, whereas a progress bar shows only the latest values. It takes no arguments.
    """

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = "  ".join(f"{name} {float(value):.3f}" for name, value in sorted(trainer.callback_metrics.items()))
        pl_module.print(f"step {trainer.global_step:>4}  {metrics}")
