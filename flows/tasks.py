"""Runs a function as a Prefect task."""

from collections.abc import Callable
from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE


def run_task[**P, R](function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Arguments and results hold images and users' text, so they bypass Prefect, which would hash or retain them."""
    calls = [partial(function, *args, **kwargs)]
    results: list[R] = []

    @task(name=function.__name__, cache_policy=NO_CACHE, persist_result=False)
    def call_function() -> None:
        results.append(calls.pop()())

    call_function()
    return results.pop()
