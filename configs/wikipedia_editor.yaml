# Leave source out to read abokbot/wikipedia-first-paragraph from the Hub.
seed_everything: 0
model:
  class_path: litfeed.models.Editor
  init_args:
    model: distilbert/distilgpt2
    learning_rate: 1.0e-4
data:
  class_path: litfeed.WikipediaEditorDataModule
  init_args:
    source: configs/samples/paragraphs.jsonl
    tokenizer: distilbert/distilgpt2
    editor_max_length: 64
    target_max_length: 40
    pad_to_max_length: true
    batch_size: 2
    val_size: 2
trainer:
  max_epochs: 2
  log_every_n_steps: 1
