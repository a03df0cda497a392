"""Small LightningModules, one for each task. They are optional: the DataModules work with any LightningModule."""

from litfeed.models.activation_statistics import ActivationStatistics
from litfeed.models.base import Model
from litfeed.models.causal_lm import CausalLM
from litfeed.models.classifier import Classifier
from litfeed.models.dpo import DPO
from litfeed.models.editor import Editor
from litfeed.models.masked_lm import MaskedLM
from litfeed.models.pipeline_lm import PipelineLM
from litfeed.models.seq2seq_lm import Seq2SeqLM
from litfeed.models.token_classifier import TokenClassifier
from litfeed.models.vision_lm import VisionLM

__all__ = [
    "DPO",
    "ActivationStatistics",
    "CausalLM",
    "Classifier",
    "Editor",
    "MaskedLM",
    "Model",
    "PipelineLM",
    "Seq2SeqLM",
    "TokenClassifier",
    "VisionLM",
]
