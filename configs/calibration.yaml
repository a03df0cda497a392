# litfeed validate --config configs/calibration.yaml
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
      - configs/samples/text.txt
      - configs/samples/instructions.jsonl
      - configs/samples/chat.jsonl
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    num_samples: 12
    max_length: 128
    sampler:
      class_path: litfeed.samplers.LongestFirstSampler
      init_args:
        batch_size: 2
    collator: litfeed.collators.TruncatingCollator
