# CNN/DailyMail: the articles.
# litfeed validate --config configs/calibration/cnn_dailymail.yaml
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
      path: abisee/cnn_dailymail
      name: "3.0.0"
      split: train
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: 2048
    num_samples: 512
    columns:
      text: article
