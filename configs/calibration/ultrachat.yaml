# UltraChat, through the tokenizer's chat template.
# litfeed validate --config configs/calibration/ultrachat.yaml
seed_everything: 0
model:
  class_path: litfeed.models.ActivationStatistics
  init_args:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    save_to: activation_statistics.pt
data:
  class_path: litfeed.CalibrationDataModule
  init_args:
    source:
      path: HuggingFaceH4/ultrachat_200k
      split: train_sft
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: 2048
    num_samples: 512
