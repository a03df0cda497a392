seed_everything: 0
model:
  class_path: litfeed.models.Seq2SeqLM
  init_args:
    model: google-t5/t5-small
    learning_rate: 3.0e-4
    max_new_tokens: 16
data:
  class_path: litfeed.Seq2SeqDataModule
  init_args:
    source:
      path: configs/samples/phrases.en
      aligned_with: configs/samples/phrases.de
    tokenizer: google-t5/t5-small
    prefix: "translate English to German: "
    max_length: 64
    max_tokens: 128
    val_size: 3
trainer:
  max_epochs: 2
  log_every_n_steps: 1
