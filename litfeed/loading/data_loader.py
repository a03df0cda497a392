"""A `Loader` for libraries that accept nothing but a `DataLoader`."""

from collections.abc import Iterator
from typing import Any, NoReturn

from torch.utils.data import DataLoader, IterableDataset

from litfeed.errors import DataError
from litfeed.loading.loader import NOT_A_DATASET, Loader


class _Batches(IterableDataset[Any]):
    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def __iter__(self) -> Iterator[Any]:
        return iter(self.loader)

    def __len__(self) -> int:
        return len(self.loader)


class AsDataLoader(DataLoader[Any]):
    """Wraps a `Loader`. Its dataset is iterable and holds batches, so nobody adds a sampler or shards it again.

    Args:
        dataset: A `Loader`; or the `dataset` of another `AsDataLoader`, as when Lightning makes a copy to predict with.
        options: Those of a `DataLoader`.
    """

    # `accelerator.prepare` returns such a loader as it is. Otherwise it would read rank 0's share alone, and deal that
    # out to all the ranks.
    _is_accelerate_prepared = True

    def __init__(self, dataset: Loader | IterableDataset[Any], **options: Any) -> None:
        options["batch_size"] = None
        super().__init__(_Batches(dataset) if isinstance(dataset, Loader) else dataset, **options)

    def __iter__(self) -> Any:
        return iter(self.dataset)

    def __getitems__(self, indices: list[int]) -> NoReturn:
        raise DataError(NOT_A_DATASET)

    def __getattr__(self, name: str) -> Any:
        """The loader's own attributes, such as `state_dict`, serve too."""
        if name == "dataset" or name.startswith("_"):
            raise AttributeError(name)
        loader = self.dataset.loader  # type: ignore[attr-defined]
        return loader if name == "loader" else getattr(loader, name)
