# label_names, num_labels and problem_type go from the data to the model.
seed_everything: 0
model:
  class_path: litfeed.models.Classifier
  init_args:
    model: distilbert/distilbert-base-uncased
    learning_rate: 1.0e-4
data:
  class_path: litfeed.ClassificationDataModule
  init_args:
    source: configs/samples/intents.csv
    tokenizer: distilbert/distilbert-base-uncased
    max_length: 128
    max_tokens: 128
    val_size: 6
trainer:
  max_epochs: 4
  log_every_n_steps: 1
