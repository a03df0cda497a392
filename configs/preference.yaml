# DPO on a small chat model. For your own pairs: --data.source=pairs.jsonl
seed_everything: 0
model:
  class_path: litfeed.models.DPO
  init_args:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    beta: 0.1
    learning_rate: 5.0e-6
data:
  class_path: litfeed.PreferenceDataModule
  init_args:
    source: configs/samples/preferences.jsonl
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: 1024
    batch_size: 2
    val_size: 2
trainer:
  max_epochs: 1
  log_every_n_steps: 1
