"""Provides a flow's executor."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from camu_lib.config.settings import Settings
from camu_lib.execution.executor import Executor
from camu_lib.types import CamuError, summarize_error

if TYPE_CHECKING:
    from camu_lib.execution.dask_executor import DaskExecutor


CONNECT_TIMEOUT_SECONDS = 15


@contextmanager
def open_executor(settings: Settings) -> Iterator[Executor]:
    """Use the Dask cluster in the settings, or else a subprocess."""
    if settings.cluster.scheduler:
        with connect_to_cluster(settings) as executor:
            yield executor
    else:
        from camu_lib.execution.subprocess_executor import SubprocessExecutor

        yield SubprocessExecutor(settings.scan.hang_seconds, preload_modules=["camu_lib.classifier.inference"])


@contextmanager
def connect_to_cluster(settings: Settings) -> Iterator[DaskExecutor]:
    """Prefect's task runs stay in the flow's process, and submit their stages to the task runner's client.

    A task run on a worker costs eight times as much, and needs Prefect's API and its credentials there.
    """
    import dask
    from distributed import Security
    from prefect_dask.task_runners import DaskTaskRunner

    from camu_lib.execution.dask_executor import DaskExecutor

    address, options = settings.cluster.scheduler, dict[str, object](timeout=CONNECT_TIMEOUT_SECONDS)
    if settings.cluster.certificate:
        path = str(settings.cluster.certificate.expanduser())
        options["security"] = Security(require_encryption=True, tls_ca_file=path, tls_client_cert=path)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        task_runner = stack.enter_context(DaskTaskRunner(address=address, client_kwargs=options))
        try:
            client = task_runner.client
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise CamuError(f"cannot reach the Dask scheduler at {address}: {summarize_error(error)}") from error
        yield stack.enter_context(closing(DaskExecutor(client, settings.scan.hang_seconds, settings.scan.batch_size)))
