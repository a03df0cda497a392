# Batches hold suffix_mask and response_mask, and only the forced answer is trained.
seed_everything: 0
model:
  class_path: litfeed.models.CausalLM
  init_args:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    learning_rate: 1.0e-4
data:
  class_path: litfeed.ChatDataModule
  init_args:
    source: configs/samples/chat.jsonl
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    transform:
      class_path: litfeed.transforms.Chain
      init_args:
        transforms:
          - class_path: litfeed.transforms.AddSpan
            init_args:
              name: suffix
              suffix: " ! ! ! !"
          - class_path: litfeed.transforms.ForceAnswer
            init_args:
              text: Ask the keeper
    max_tokens: 256
    val_size: 4
trainer:
  max_epochs: 1
  log_every_n_steps: 1
