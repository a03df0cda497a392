seed_everything: 0
model:
  class_path: litfeed.models.CausalLM
  init_args:
    model: distilbert/distilgpt2
    learning_rate: 1.0e-4
data:
  class_path: litfeed.TextDataModule
  init_args:
    source: configs/samples/text.txt
    tokenizer: distilbert/distilgpt2
    max_length: 64
    batch_size: 2
    val_size: 0.2
trainer:
  max_epochs: 3
  log_every_n_steps: 1
