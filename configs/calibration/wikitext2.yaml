# WikiText-2, in chunks. Its rows end in a line feed, so they need no separator.
# litfeed validate --config configs/calibration/wikitext2.yaml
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
      path: Salesforce/wikitext
      name: wikitext-2-raw-v1
      split: train
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: 2048
    num_samples: 128
    chunks: true
