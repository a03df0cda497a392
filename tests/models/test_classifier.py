import numpy as np
import pytest

from litfeed import ClassificationDataModule
from tests.helpers import trainer
from tests.models.tasks import classifier
from tests.supervised import bert, labelled


def test_metrics_are_those_of_the_predictions():
    model, data = classifier(labels := [0.5, 1, 4, 2.5, 3])
    batches = trainer().predict(model, ClassificationDataModule(labelled(labels, seed=1), bert()))
    made = [value for _, value in sorted((row["row_id"], row["prediction"]) for rows in batches for row in rows)]
    [metrics] = trainer().validate(model, data, verbose=False)
    assert metrics["val_pearson"] == pytest.approx(np.corrcoef(made, labels)[0, 1], abs=1e-4)
    assert metrics["val_loss"] == pytest.approx(np.square(np.subtract(made, labels)).mean(), rel=1e-4)
