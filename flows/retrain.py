"""The retrain flow."""

from prefect import flow

from camu_lib.labels.queries import count_new_labels
from camu_lib.monitoring.runs import Run
from flows.executors import open_executor
from flows.runs import report_run
from flows.tasks import run_task


@flow(name="camu", flow_run_name="retrain", persist_result=False)
def retrain(force: bool = False) -> str:
    """Train a challenger if enough labels are new, and promote it if it passes the promotion rules."""
    with report_run("retrain") as run:
        new_count = count_new_labels(run.settings.home, include_judge=run.settings.training.judge_labels)
        required_count = run.settings.training.min_new_labels
        run.metrics.add_count("new_labels", new_count)
        if force or new_count >= required_count:
            run.summary = train_and_promote(run)
        else:
            run.summary = (
                f"Not trained: {new_count:,} labels are new, and {required_count:,} are needed. --force trains anyway."
            )
    return run.summary


def train_and_promote(run: Run) -> str:
    # PyTorch takes seconds to import, which a run that does not train avoids.
    from camu_lib.training.retrain import open_retrainer

    with open_executor(run.settings) as executor, open_retrainer(run, executor) as retrainer:
        challenger = run_task(retrainer.train_challenger)
        result = run_task(retrainer.compare_with_champion, challenger)
        result = run_task(retrainer.apply_result, challenger, result)
    summary = f"Trained {challenger.name} and {result.outcome} it: {result.reason}."
    if result.outcome == "held":
        summary += f"\nTo scan with it: camu models promote {challenger.name}"
    return summary
