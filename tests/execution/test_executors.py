"""The contract that every executor meets."""

import pickle
import time
from contextlib import closing

import pytest

from camu_lib.execution.in_process_executor import InProcessExecutor
from camu_lib.execution.subprocess_executor import SubprocessExecutor
from camu_lib.media.decode import Meme
from camu_lib.types import CamuError, Rejection, get_failures, get_successes
from fixtures.paths import BENIGN_MEME
from tests.support.toy_stages import FaultStage, ImageSizeStage, ReciprocalStage

DASK = pytest.param("dask", marks=[pytest.mark.slow, pytest.mark.xdist_group("cluster")])
only_isolating_executors = pytest.mark.parametrize("executor", ["subprocess", DASK], indirect=True)


@pytest.fixture(params=["in_process", "subprocess", DASK])
def executor(request):
    if request.param != "dask":
        yield SubprocessExecutor(60) if request.param == "subprocess" else InProcessExecutor()
        return
    from camu_lib.execution.dask_executor import DaskExecutor

    client = request.getfixturevalue("dask_client")
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    with closing(DaskExecutor(client, 60, 100)) as executor:
        yield executor
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 3))


def run_stage(executor, stage, inputs):
    return executor.run_stage(stage, {str(item): item for item in inputs})


def test_each_input_gets_an_output_or_a_failure(executor):
    batch = run_stage(executor, ReciprocalStage(), [1, 0, 4, -2])
    assert {key: output.value for key, output in get_successes(batch.results).items()} == {"1": 1, "4": 0.25}
    assert get_failures(batch.results) == {
        "0": Rejection("stage_failed", "reciprocal: division by zero", will_retry=True),
        "-2": Rejection("negative", "-2"),
    }
    assert batch.counts == {"divisions": 2}
    assert batch.seconds.keys() == {"decode", "load_models", "reciprocal"}


@pytest.mark.parametrize(("memory_limit", "batch_size"), [(100, 8), (3, 2)])
def test_batches_fit_the_batch_size_and_memory(executor, memory_limit, batch_size):
    outputs = run_stage(executor, ReciprocalStage(memory_limit), range(1, 17)).results.values()
    assert [output.batch_size for output in outputs] == [batch_size] * 16


def test_each_worker_receives_the_weights_and_loads_the_model_once(executor):
    stage = ReciprocalStage(numerator=6)
    outputs = [run_stage(executor, stage, [3]).results["3"] for _ in range(6)]
    assert {output.value for output in outputs} == {2}
    worker_count = len(executor.list_workers(has_gpu=True)) if hasattr(executor, "list_workers") else 1
    assert len({output.load_id for output in outputs}) <= worker_count
    assert run_stage(executor, ReciprocalStage(numerator=9), [3]).results["3"].value == 3


def test_an_undecodable_meme_is_rejected_before_the_model(executor):
    results = executor.run_stage(
        ImageSizeStage(), {"valid": Meme(BENIGN_MEME.read_bytes()), "empty": Meme(b"")}
    ).results
    assert (results["valid"], results["empty"].reason) == ((640, 480), "empty")


def test_a_load_error_fails_the_run(executor):
    with pytest.raises(CamuError, match="cannot load the model for fault: injected"):
        run_stage(executor, FaultStage(load_fault="exception"), ["none"])


def test_a_camu_error_from_the_model_fails_the_run(executor):
    with pytest.raises(CamuError, match="no input can succeed"):
        run_stage(executor, FaultStage(), ["none", "fatal"])


def test_map_batches_preserves_order(executor):
    assert list(executor.map_batches(lambda index: time.sleep(0.02 * (index % 3)) or index, range(9))) == list(range(9))


@pytest.mark.slow
@only_isolating_executors
@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_an_input_that_kills_the_worker_is_rejected_alone(executor, fault):
    executor.timeout_seconds = 0.5
    results = run_stage(executor, FaultStage(), [fault, "none", "exception"]).results
    assert results["none"] == "none"
    assert (results[fault].reason, "worker" in results[fault].detail) == ("stage_failed", True)
    assert results["exception"].detail == "fault: injected"


@pytest.mark.slow
@only_isolating_executors
def test_a_crash_during_load_fails_the_run(executor):
    with pytest.raises(CamuError, match="cannot load the model for fault"):
        run_stage(executor, FaultStage(load_fault="exit"), ["none"])


def test_a_meme_is_pickled_as_its_content_and_decoded_once():
    meme = Meme(BENIGN_MEME.read_bytes())
    assert meme.image.size == (640, 480)
    serialized = pickle.dumps(meme)
    assert len(serialized) < len(meme.content) + 200
    restored = pickle.loads(serialized)
    assert restored.image == meme.image
    assert pickle.loads(serialized).image is restored.image


def test_shared_worker_keeps_the_models_of_two_runs():
    executor, stages = InProcessExecutor(models_per_stage=2), [ReciprocalStage() for _ in range(3)]
    load_ids = [executor.run_stage(stages[index], {"key": 1}).results["key"].load_id for index in (0, 1, 0, 1, 2, 1, 0)]
    assert [load_ids.index(load_id) for load_id in load_ids] == [0, 1, 0, 1, 4, 1, 6]
