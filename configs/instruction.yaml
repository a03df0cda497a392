seed_everything: 0
model:
  class_path: litfeed.models.CausalLM
  init_args:
    model: distilbert/distilgpt2
    learning_rate: 1.0e-4
data:
  class_path: litfeed.InstructionDataModule
  init_args:
    source: configs/samples/instructions.jsonl
    tokenizer: distilbert/distilgpt2
    style: alpaca
    max_length: 256
    sampler:
      class_path: litfeed.samplers.PackingSampler
      init_args:
        max_tokens: 256
    val_size: 3
trainer:
  max_epochs: 3
  log_every_n_steps: 1
