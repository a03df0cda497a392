# C4, in chunks. Only the head of one shard is downloaded.
# litfeed validate --config configs/calibration/c4.yaml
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
      path: allenai/c4
      data_files: en/c4-train.00000-of-01024.json.gz
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: 2048
    num_samples: 128
    chunks: true
    separator: "\n\n"
