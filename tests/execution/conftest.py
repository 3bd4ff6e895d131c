import pytest

from fixtures.dask_cluster import start_dask_cluster


@pytest.fixture(scope="package")
def shared_dask_client():
    with start_dask_cluster(gpus=2) as client:
        yield client


@pytest.fixture
def dask_client(shared_dask_client):
    """A cluster of two workers, which earlier tests may have killed."""
    shared_dask_client.wait_for_workers(2, timeout=120)
    return shared_dask_client
