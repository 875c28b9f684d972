"""The window benchmark's peers: polars, DuckDB and bottleneck."""

import statistics
import sys
import time

import duckdb
import polars as pl
from polars.testing import assert_frame_equal


def bench_library(path, run_count, min_seconds):
    """Prints the median seconds of each statistic, for bottleneck and then for polars."""
    import bottleneck as bn
    import numpy as np

    array = np.fromfile(path)
    series = pl.Series(array)
    for name in ["mean", "max", "std", "median"]:
        options = {"ddof": 1} if name == "std" else {}
        for compute_statistic in [
            lambda: getattr(bn, f"move_{name}")(array, 1000, min_count=1, **options),
            lambda: getattr(series, f"rolling_{name}")(1000, min_samples=1),
        ]:
            seconds = []
            while len(seconds) <= int(run_count) or sum(seconds[1:]) < float(min_seconds):
                start = time.perf_counter()
                result = compute_statistic()
                seconds.append(time.perf_counter() - start)
                del result
            print(statistics.median(seconds[1:]))


def query_roll(rows):
    values = pl.col("bytes")
    return rows.with_columns(
        mean_bytes=values.rolling_mean(1000, min_samples=1),
        max_bytes=values.rolling_max(1000, min_samples=1),
    )


def query_hop(rows):
    rows = rows.with_columns(pl.from_epoch("time")).set_sorted("time")
    windows = rows.group_by_dynamic("time", every="3m", period="24h", offset="-24h", include_boundaries=True)
    return windows.agg(pl.len(), pl.col("bytes").sum()).drop("time")


def query_roll_rows_by_user(rows):
    return rows.with_columns(mean_bytes=pl.col("bytes").rolling_mean(10, min_samples=1).over("user"))


def query_roll_time_by_user(rows):
    return rows.with_columns(mean_bytes=pl.col("bytes").rolling_mean_by("time", "86400i").over("user"))


def query_roll_quantile_by_user(rows):
    p99 = pl.col("bytes").rolling_quantile_by("time", "86400i", quantile=0.99, interpolation="linear")
    return rows.with_columns(p99_bytes=p99.over("user"))


def aggregate_days_by_user(rows, *aggregates):
    """Uses a plain group_by, which is several times faster than group_by_dynamic with keys."""
    day = pl.from_epoch("time").dt.truncate("1d")
    days = rows.group_by(day, "user").agg(aggregates)
    return days.sort("time", pl.col("user").cast(pl.String))


def query_hop_by_user(rows):
    return aggregate_days_by_user(rows, pl.len(), pl.col("bytes").sum())


def query_hop_quantile_by_user(rows):
    values = pl.col("bytes")
    return aggregate_days_by_user(rows, values.quantile(0.99, "linear").alias("p99"), values.n_unique())


POLARS_QUERIES = {
    "roll": query_roll,
    "hop": query_hop,
    "roll_rows_by": query_roll_rows_by_user,
    "roll_time_by": query_roll_time_by_user,
    "hop_by": query_hop_by_user,
    "roll_quantile_by": query_roll_quantile_by_user,
    "hop_quantile_by": query_hop_quantile_by_user,
}

# A pane is 180 s, and a window is 480 panes. Windows are numbered by their last pane.
PANES = """
    panes AS (SELECT pane, count(*) AS row_count, sum(bytes) AS byte_count FROM pane_rows GROUP BY pane),
    windows AS (SELECT unnest(range(min(pane), max(pane) + 480)) AS pane FROM panes)"""
PANE_ROWS = "SELECT (time // 180)::INTEGER AS pane, user, bytes FROM input"
PANE_TOTALS = """
    make_timestamp((pane - 479) * 180000000) AS start, make_timestamp((pane + 1) * 180000000) AS end,
    sum(row_count) OVER day AS count, sum(byte_count) OVER day AS sum_bytes"""
DAY_FRAME = "WINDOW day AS (ORDER BY pane ROWS 479 PRECEDING) ORDER BY pane"

DUCKDB_QUERIES = {
    "hop": f"""
        WITH pane_rows AS ({PANE_ROWS}), {PANES}
        SELECT {PANE_TOTALS} FROM windows LEFT JOIN panes USING (pane) {DAY_FRAME}""",
    # A row counts for its user from the window in which the user's previous row has expired, until
    # it expires itself. So the distinct count is the sum of the entries minus the expired rows.
    "distinct": f"""
        WITH pane_rows AS MATERIALIZED ({PANE_ROWS}), {PANES},
        entries AS (
            SELECT entry_pane AS pane, count(*) AS entry_count
            FROM (
                SELECT greatest(pane, lag(pane) OVER (PARTITION BY user ORDER BY pane) + 480) AS entry_pane
                FROM pane_rows)
            GROUP BY entry_pane)
        SELECT {PANE_TOTALS},
            sum(coalesce(entry_count, 0) - coalesce(row_count, 0)) OVER (ORDER BY pane)
                + sum(row_count) OVER day AS distinct_user
        FROM windows LEFT JOIN panes USING (pane) LEFT JOIN entries USING (pane) {DAY_FRAME}""",
}


def run_polars(workload, input_path, output_path):
    """Runs the query lazily, which is faster than loading the table first."""
    POLARS_QUERIES[workload](pl.scan_csv(input_path)).sink_csv(output_path)


def run_duckdb(workload, input_path, output_path):
    columns = {"time": "BIGINT", "user": "INTEGER", "bytes": "INTEGER"}
    duckdb.read_csv(input_path, header=True, auto_detect=False, columns=columns).create_view("input")
    duckdb.sql(DUCKDB_QUERIES[workload]).write_csv(output_path)


def run_idle(output_path):
    """Runs no query, so that the startup time can be measured and subtracted."""
    open(output_path, "w").close()


def read_result(path):
    """Reads a result with its times as text without a zone."""
    table = pl.read_csv(path, infer_schema_length=10_000)
    return table.with_columns(pl.col(pl.String).str.slice(0, 19).str.replace(" ", "T", literal=True))


def compare_results(workload, expected_path, actual_path):
    """Fails unless the peer's result at `actual_path` has all rows of rollsync's, in order."""
    expected = read_result(expected_path)
    actual = read_result(actual_path)
    if workload in ("hop_by", "hop_quantile_by"):
        # polars is spared the column that follows from `start`.
        expected = expected.drop("end")
    actual.columns = expected.columns
    assert_frame_equal(actual, expected, check_dtypes=False, rel_tol=1e-12, abs_tol=0)


COMMANDS = {
    "library": bench_library,
    "polars": run_polars,
    "duckdb": run_duckdb,
    "idle": run_idle,
    "compare": compare_results,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
