# Fine-tunes a small vision model; needs litfeed[vision]. For your own chats: --data.source=chats.jsonl
seed_everything: 0
model:
  class_path: litfeed.models.VisionLM
  init_args:
    model: HuggingFaceTB/SmolVLM-256M-Instruct
    learning_rate: 2.0e-5
data:
  class_path: litfeed.VisionChatDataModule
  init_args:
    source: configs/samples/shapes.jsonl
    tokenizer: HuggingFaceTB/SmolVLM-256M-Instruct
    image_kwargs:
      do_image_splitting: false # one tile an image in place of up to 17, for a CPU
    batch_size: 1
    val_size: 1
trainer:
  max_epochs: 1
  log_every_n_steps: 1
