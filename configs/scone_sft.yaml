# For the real data, name the folder of <domain>-<train|dev|test>.tsv: --data.source=rlong
seed_everything: 0
model:
  class_path: litfeed.models.CausalLM
  init_args:
    model: distilbert/distilgpt2
    learning_rate: 1.0e-4
data:
  class_path: litfeed.SconeDataModule
  init_args:
    source: configs/samples/scone
    tokenizer: distilbert/distilgpt2
    mode: sft
    state_in_prompt: true
    min_step: 1
    batch_size: 4
trainer:
  max_epochs: 2
  log_every_n_steps: 1
