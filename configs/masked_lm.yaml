# Continues a masked LM's pretraining. For your own text: --data.source=corpus.txt
seed_everything: 0
model:
  class_path: litfeed.models.MaskedLM
  init_args:
    model: distilbert/distilbert-base-uncased
    learning_rate: 5.0e-5
data:
  class_path: litfeed.TextDataModule
  init_args:
    source: configs/samples/text.txt
    tokenizer: distilbert/distilbert-base-uncased
    max_length: 64
    batch_size: 2
    val_size: 0.2
    collator:
      class_path: litfeed.collators.MaskedLMCollator
      init_args:
        whole_words: true
trainer:
  max_epochs: 3
  log_every_n_steps: 1
