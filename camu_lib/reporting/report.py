"""Builds the report: one HTML file, which loads nothing from the network and shows no meme."""

from typing import Any

from duckdb import DuckDBPyConnection

from camu_lib.config.settings import Settings
from camu_lib.monitoring.review_capacity import advise_review_threshold
from camu_lib.reporting import charts
from camu_lib.reporting.queries import read_shipped_queries
from camu_lib.reporting.templates import create_environment
from camu_lib.store.database import fetch_records
from camu_lib.store.snapshot import open_snapshot

MAX_SOURCE_COUNT = 6
MAX_NIGHT_COUNT = 90
BIN_COUNT = 50
NIGHTLY_RATES_SQL = f"""
    SELECT ended_at::DATE AS day, memes, hateful, hateful_rate, expected_low, expected_high,
        (SELECT string_agg(kind, ', ') FROM alerts WHERE alerts.run_id = nights.run_id AND kind LIKE 'rate%') AS alert
    FROM nights WHERE source = ? AND memes > 0 ORDER BY ended_at DESC LIMIT {MAX_NIGHT_COUNT}
"""
# The fallback for a source that has only a backlog, and no night with fresh uploads.
DAILY_RATES_SQL = f"""
    SELECT day, sum(memes) AS memes, sum(hateful) AS hateful, sum(hateful) / sum(memes) AS hateful_rate,
        NULL AS expected_low, NULL AS expected_high, NULL AS alert
    FROM daily_rates WHERE source = ? GROUP BY day ORDER BY day DESC LIMIT {MAX_NIGHT_COUNT}
"""
CHAMPION_VERDICTS_SQL = "verdicts WHERE model_version = (SELECT model_version FROM models WHERE champion)"
TEMPLATE_QUERIES = {
    "totals": """SELECT verdict, count(*) AS objects FROM verdicts GROUP BY ALL
                 UNION ALL SELECT 'rejected', count(*) FROM rejections""",
    "publication": "FROM publication",
    "queue_size": "SELECT count(*) AS memes FROM review_queue",
    "alerts": "FROM alerts ORDER BY alert_id DESC LIMIT 10",
    "runs": """SELECT kind, status, started_at, summary, error, (seconds ->> 'total')::DOUBLE AS seconds
               FROM runs ORDER BY started_at DESC LIMIT 10""",
    "rejections": "SELECT reason, count(*) AS objects FROM rejections GROUP BY ALL ORDER BY 2 DESC",
    "top_rules": """SELECT rule_id, count(*) AS objects, count(*) FILTER (confirmed) AS confirmed,
                    coalesce(approx_top_k(target_groups[1], 3), []) AS target_groups
                    FROM verdicts WHERE verdict <> 'benign' AND rule_id IS NOT NULL
                    GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 12""",
    "score_bins": f"""SELECT least(floor(score * {BIN_COUNT}), {BIN_COUNT - 1}) AS bin, count(*) AS objects
                      FROM {CHAMPION_VERDICTS_SQL} GROUP BY ALL""",
    "champion": """SELECT *, (SELECT last(reason) FROM promotions WHERE model_version = m.model_version
                   AND decided_by = 'retrain') AS reason FROM models m WHERE champion""",
    "agreement": f"""SELECT model_verdict, count(DISTINCT sha256) AS reviewed,
                     count(DISTINCT sha256) FILTER (verdict = 'hateful') AS hateful
                     FROM {CHAMPION_VERDICTS_SQL} AND decided_by = 'label'
                     GROUP BY 1 ORDER BY model_verdict = 'benign', 1""",
}


def build_report(settings: Settings) -> str:
    with open_snapshot(settings.home) as db:
        return create_environment().get_template("report.html").render(read_overview(db, settings))


def read_overview(db: DuckDBPyConnection, settings: Settings) -> dict[str, Any]:
    """Return the values of overview.html, which the admin dashboard also shows."""
    tables = {name: fetch_records(db, query) for name, query in TEMPLATE_QUERIES.items()}
    return tables | {
        "misses": fetch_records(db, read_shipped_queries()["estimated_misses"])[0],
        "capacity_advice": advise_review_threshold(db, settings.review.daily_capacity),
        "rate_panels": _build_rate_panels(db),
        "histogram": charts.build_histogram(tables["score_bins"], BIN_COUNT),
    }


def _build_rate_panels(db: DuckDBPyConnection) -> list[dict[str, Any]]:
    query = "SELECT source FROM daily_rates GROUP BY source ORDER BY max(day) DESC, sum(memes) DESC LIMIT ?"
    panels = []
    for (source,) in db.execute(query, [MAX_SOURCE_COUNT]).fetchall():
        night_rows = fetch_records(db, NIGHTLY_RATES_SQL, [source])
        chart = charts.build_rate_chart((night_rows or fetch_records(db, DAILY_RATES_SQL, [source]))[::-1])
        panels.append({"source": source, "is_nightly": bool(night_rows), "chart": chart})
    return panels
