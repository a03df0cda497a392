seed_everything: 0
model:
  class_path: litfeed.models.PipelineLM
  init_args:
    model: distilbert/distilgpt2
    learning_rate: 1.0e-4
data:
  class_path: litfeed.InstructionDataModule
  init_args:
    source: configs/samples/pipeline
    tokenizer: distilbert/distilgpt2
    max_bad_rows: 2  # the sample has two, to show how they are listed
    max_length: 48
    overflow: trim_input
    batch_size: 4
    collator: litfeed.collators.PipelineCollator
    val_size: 2
trainer:
  max_epochs: 3
  log_every_n_steps: 1
