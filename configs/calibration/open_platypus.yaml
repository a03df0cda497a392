# Open-Platypus: Alpaca rows, through the chat template where the tokenizer has one.
# litfeed validate --config configs/calibration/open_platypus.yaml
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
      path: garage-bAInd/Open-Platypus
      split: train
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: 2048
    num_samples: 512
