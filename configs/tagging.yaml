seed_everything: 0
model:
  class_path: litfeed.models.TokenClassifier
  init_args:
    model: distilbert/distilbert-base-uncased
    learning_rate: 1.0e-4
data:
  class_path: litfeed.TokenClassificationDataModule
  init_args:
    source: configs/samples/entities.conll
    tokenizer: distilbert/distilbert-base-uncased
    max_length: 64
    max_tokens: 64
    val_size: 3
trainer:
  max_epochs: 4
  log_every_n_steps: 1
