"""`camu doctor`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack

from camu_cli.prefect_connection import prepare_prefect
from camu_cli.printing import sanitize_text
from camu_lib.config.settings import Settings, load_settings
from camu_lib.monitoring import health_checks
from camu_lib.monitoring.health_checks import HealthCheckResult, run_health_check
from camu_lib.types import CamuError


def run_command(arguments: Namespace) -> int:
    failure_count = 0
    for result in _run_health_checks():
        failure_count += result.status == "FAIL"
        print(f"{result.status:<5} {result.subject}: {sanitize_text(result.detail)}", flush=True)
        if result.remedy:
            print(f"      To fix: {sanitize_text(result.remedy)}")
    print(f"{failure_count} failed." if failure_count else "Nothing failed.")
    return int(bool(failure_count))


def _run_health_checks() -> Iterator[HealthCheckResult]:
    try:
        settings = load_settings()
    except (CamuError, OSError) as error:
        yield HealthCheckResult("FAIL", "settings", str(error), "correct that setting; docs/settings.md lists them all")
        return
    yield (home_result := health_checks.check_home(settings))
    if home_result.status == "FAIL":
        return
    prepare_prefect(settings)
    settings = load_settings()  # reloaded to include the cluster of `camu up`
    from flows.schedules import from_settings

    yield run_health_check(
        "settings", lambda: from_settings() and f"the {settings.profile} profile", "correct [schedules]"
    )
    yield from health_checks.check_storage(settings)
    yield from health_checks.check_review_capacity(settings)
    if settings.cluster.scheduler:
        yield from _check_cluster(settings)
    else:
        yield from health_checks.check_machine(
            settings.compute, health_checks.list_required_weights(settings), settings.profile == "paper"
        )
    yield health_checks.check_gemini(settings)
    yield health_checks.check_judge(settings)


def _check_cluster(settings: Settings) -> Iterator[HealthCheckResult]:
    from flows.executors import connect_to_cluster

    with ExitStack() as stack:
        try:
            executor = stack.enter_context(connect_to_cluster(settings))
        except CamuError as error:
            remedy = "start `dask scheduler`, or correct cluster.scheduler and cluster.certificate"
            yield HealthCheckResult("FAIL", "cluster", str(error), remedy)
            return
        yield from health_checks.check_cluster(settings, executor)
