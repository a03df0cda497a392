# GSM8K: questions with their worked answers.
# litfeed validate --config configs/calibration/gsm8k.yaml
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
      path: openai/gsm8k
      name: main
      split: train
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    max_length: 2048
    num_samples: 512
    style: "Question: {question}\nAnswer: {answer}"
