"""Validates each batch with Great Expectations before it is written."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as expect
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from camu_lib.types import CamuError, Classification, Depth, Rejection, Verdict
from camu_lib.utils.progress_bars import use_thread_lock_for_progress_bars

REQUIRED_COLUMNS = ("sha256", "model_version", "depth", "score", "screen_score", "text", "verdict", "total_weight")


class Validator:
    def __init__(self) -> None:
        use_thread_lock_for_progress_bars()
        config = DataContextConfig(
            store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=ProgressBarsConfig(globally=False),
        )
        self._context = gx.get_context(config, mode="ephemeral")
        asset = self._context.data_sources.add_pandas("scan").add_dataframe_asset("classifications")
        self._batch_definition = asset.add_batch_definition_whole_dataframe("batch")
        self._suite = gx.ExpectationSuite(
            name="classifications",
            expectations=[
                # NaN passes a range expectation, so only this one rejects it.
                *(expect.ExpectColumnValuesToNotBeNull(column=column) for column in REQUIRED_COLUMNS),
                expect.ExpectColumnValuesToBeBetween(column="score", min_value=0, max_value=1),
                expect.ExpectColumnValuesToBeBetween(column="screen_score", min_value=0, max_value=1),
                expect.ExpectColumnValuesToBeBetween(column="total_weight", min_value=0.999, max_value=1.001),
                expect.ExpectColumnValuesToBeInSet(column="verdict", value_set=list(get_args(Verdict))),
                expect.ExpectColumnValuesToBeInSet(column="depth", value_set=list(get_args(Depth))),
                expect.ExpectColumnValuesToMatchRegex(column="sha256", regex="^[0-9a-f]{64}$"),
                expect.ExpectColumnValuesToBeUnique(column="sha256"),
            ],
        )

    def find_invalid_results(
        self, classifications: Sequence[Classification], verdicts: Sequence[Verdict | None]
    ) -> dict[str, Rejection]:
        """Return a rejection for each meme whose row fails an expectation."""
        rows = [
            vars(classification)
            | {"verdict": verdict, "total_weight": sum(item.weight for item in classification.candidates)}
            for classification, verdict in zip(classifications, verdicts, strict=True)
        ]
        batch = self._batch_definition.get_batch({"dataframe": pd.DataFrame(rows, columns=REQUIRED_COLUMNS)})
        # BOOLEAN_ONLY costs a third as much as COMPLETE, which lists the failing rows.
        if batch.validate(self._suite, result_format="BOOLEAN_ONLY").success:
            return {}
        violations = defaultdict(list)
        for result in batch.validate(self._suite, result_format="COMPLETE").results:
            if result.success:
                continue
            assert result.expectation_config is not None
            violation = f"{result.expectation_config.kwargs['column']} failed {result.expectation_config.type}"
            if not (indices := result.result.get("unexpected_index_list")):
                raise CamuError(f"Great Expectations could not validate a batch: {violation}")
            for index in indices:
                violations[classifications[index].sha256].append(violation)
        return {
            sha256: Rejection("invalid_result", "; ".join(messages), will_retry=True)
            for sha256, messages in violations.items()
        }
