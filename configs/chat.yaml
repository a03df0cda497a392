# Fine-tunes a small chat model for a few CPU steps. For your own chats: --data.source=chats.jsonl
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
    max_length: 512
    max_tokens: 512
    val_size: 4
trainer:
  max_steps: 12
  log_every_n_steps: 1
  callbacks:
    - class_path: litfeed.callbacks.PrintMetrics
