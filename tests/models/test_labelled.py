import pytest

from litfeed import ClassificationDataModule, DataError
from litfeed.models import Classifier
from tests.helpers import trainer
from tests.supervised import bert, labelled, saved_encoder


def test_classes_in_another_order_are_refused():
    folder = saved_encoder("bert", id2label={0: "YES", 1: "NO"})
    with pytest.raises(DataError, match=r"label_names=\['yes', 'no'\]"):
        Classifier(folder, label_names=["no", "yes"])
    with pytest.raises(DataError, match="the same label_names"):
        trainer().fit(Classifier(folder), ClassificationDataModule(labelled(["YES", "NO"]), bert()))
