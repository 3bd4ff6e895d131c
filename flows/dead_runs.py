"""Marks dead runs as crashed in Prefect, where they would otherwise hold their deployment's concurrency slot."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import (
    FlowRunFilter,
    FlowRunFilterId,
    FlowRunFilterState,
    FlowRunFilterStateType,
    WorkPoolFilter,
    WorkPoolFilterName,
)
from prefect.client.schemas.objects import StateType
from prefect.states import Crashed

ACTIVE_STATES = FlowRunFilterState(
    type=FlowRunFilterStateType(any_=[StateType.PENDING, StateType.RUNNING, StateType.CANCELLING])
)


def mark_pool_runs_crashed(api_url: str, auth_string: str | None, pool_name: str) -> None:
    """Call it only while the pool has no worker."""
    with SyncPrefectClient(api_url, auth_string=auth_string) as client:
        pool_filter = WorkPoolFilter(name=WorkPoolFilterName(any_=[pool_name]))
        _mark_crashed(client, flow_run_filter=FlowRunFilter(state=ACTIVE_STATES), work_pool_filter=pool_filter)


def mark_runs_crashed(flow_run_ids: Sequence[UUID]) -> None:
    if flow_run_ids:
        with get_client(sync_client=True) as client:
            _mark_crashed(
                client, flow_run_filter=FlowRunFilter(state=ACTIVE_STATES, id=FlowRunFilterId(any_=list(flow_run_ids)))
            )


def _mark_crashed(client: SyncPrefectClient, **filters: Any) -> None:
    for run in client.read_flow_runs(**filters):
        client.set_flow_run_state(run.id, Crashed(message="Its process was stopped."))
