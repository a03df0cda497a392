"""Running a recipe on a Ray cluster. Chunks go out and shards come back, so workers need no shared folder."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

from litfeed.errors import DataError
from litfeed.preparation.chunk_encoder import ChunkEncoder
from litfeed.preparation.workers import Result, Task, in_order
from litfeed.tokenization import EngineMismatch

_recipes: dict[Any, ChunkEncoder] = {}


def run_on_ray(recipe: ChunkEncoder, tasks: Iterable[Task], size: int | None, address: str) -> Iterator[Result]:
    """Ray runs a dead worker's chunks again by itself."""
    try:
        import ray
    except ImportError as error:
        raise DataError('ray_address needs Ray. Install litfeed with its "ray" extra.') from error
    try:
        if not ray.is_initialized():
            ray.init(address)
        # Inside a list the reference reaches a worker as it is, and the worker fetches the recipe only once.
        shared, work = [ray.put(recipe)], cast(Any, ray.remote(_work))
        ahead = 2 * max(int(ray.cluster_resources().get("CPU", 1)), 1)
        outcomes: Iterator[Any] = in_order(lambda task: work.remote(shared, task).future(), tasks, ahead)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome
    except (ConnectionError, ray.exceptions.RayError) as error:
        raise DataError(
            f"Preparing on the Ray cluster at {address} failed: {error}\n"
            "Check that it is running and that its nodes can import litfeed and your transform; "
            "finished shards are kept."
        ) from error


def _work(shared: list[Any], task: Task) -> Result | Exception:
    import ray

    if shared[0] not in _recipes:
        _recipes.clear()
        _recipes[shared[0]] = ray.get(shared[0])
    try:
        return _recipes[shared[0]](task)
    except (DataError, EngineMismatch) as error:  # raised, Ray would wrap them in a traceback
        return error
