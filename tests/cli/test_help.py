import inspect

import pytest
from jsonargparse import ArgumentParser

from litfeed import callbacks, models, samplers

CLASSES = [getattr(module, name) for module in (callbacks, models, samplers) for name in module.__all__]


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_a_docstring_describes_every_parameter_that_the_cli_takes(cls):
    """Inherited ones too, since `help()` does not show a base class's docstring."""
    parameters = ArgumentParser().add_class_arguments(cls)
    assert [name for name in parameters if f"\n    {name}: " not in inspect.getdoc(cls)] == []
