# Rows of editor, target and output: the model answers the target under the edit.
seed_everything: 0
model:
  class_path: litfeed.models.Editor
  init_args:
    model: distilbert/distilgpt2
    learning_rate: 1.0e-4
data:
  class_path: litfeed.EditorDataModule
  init_args:
    source: configs/samples/edits.jsonl
    tokenizer: distilbert/distilgpt2
    editor_max_length: 32
    target_max_length: 16
    batch_size: 2
    val_size: 2
trainer:
  max_epochs: 2
  log_every_n_steps: 1
