"""Print the dashboard: python ops/grafana/build.py > ops/grafana/dashboards/nearkin.json"""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    BigValueTextMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    SortOrder,
    TooltipDisplayMode,
)
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync

PROMETHEUS = DataSourceRef(type_val="prometheus", uid="prometheus")
# Every process exports every metric, so a query that is not a sum or a maximum must name its role.
SERVE, ROLES = '{job="nearkin-serve"}', '{job=~"nearkin-.+"}'
WIDTH = 24

Panel = timeseries.Panel | stat.Panel


def rate(counter: str, by: str = "") -> str:
    return f"sum{by and f' by ({by}) '}(rate({counter}[$__rate_interval]))"


def so_far(counter: str, by: str = "") -> str:
    """For rare events: a rate would miss those from before a process's first scrape."""
    return f"sum{by and f' by ({by}) '}({counter})"


def quantile(share: float, histogram: str, by: str = "") -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', f'le, {by}' if by else 'le')})"


def percentiles(histogram: str) -> dict[str, str]:
    return {f"p{percent}": quantile(percent / 100, histogram) for percent in (50, 95, 99)}


def targets(queries: dict[str, str]) -> list[prometheus.Dataquery]:
    named = zip(ascii_uppercase, queries.items(), strict=False)
    return [
        prometheus.Dataquery().ref_id(letter).legend_format(legend).expr(query) for letter, (legend, query) in named
    ]


def graph(title: str, unit: str, about: str, queries: dict[str, str]) -> Panel:
    """`queries` maps each legend to its PromQL."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    panel = timeseries.Panel().title(title).description(about).unit(unit).min(0).fill_opacity(8).height(8)
    panel.tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING))
    return panel.legend(legend.placement(LegendPlacement.BOTTOM)).targets(targets(queries))


def figure(title: str, unit: str, about: str, queries: dict[str, str], text: str = "auto") -> Panel:
    panel = stat.Panel().title(title).description(about).unit(unit).no_value("none").height(4)
    panel.color_mode(BigValueColorMode.NONE).graph_mode(BigValueGraphMode.NONE).text_mode(BigValueTextMode(text))
    panel.reduce_options(common.ReduceDataOptions().calcs(["last"]))
    return panel.targets([target.instant() for target in targets(queries)])


# Each row's lines of panels.
ROWS: dict[str, list[list[Panel]]] = {
    "Encoding": [
        [
            graph("Encoding latency", "s", "Text to codes for one document, as each batch's mean.",
                  percentiles("nearkin_encode_seconds")),
            graph("Throughput", "cps", "Events applied to the store. A stale one lost to a higher version.",
                  {"{{outcome}}": rate("nearkin_documents_total", "outcome")}),
        ],
    ],
    "Ingest": [
        [
            graph("Consumer lag", "short", "Events in Kafka that are not stored yet. Blank while Kafka is down.",
                  {"events": "max(nearkin_consumer_lag_events)"}),
            graph("Publish to searchable", "s", "For the oldest event of each batch.",
                  percentiles("nearkin_publish_to_searchable_seconds")),
            graph("Stages, p95", "s", "One batch in each stage.",
                  {"{{stage}}": quantile(0.95, "nearkin_stage_seconds", "stage")}),
            graph("Dead letters, gaps and rewinds", "short", "Since the running workers started.",
                  {"dead letters": so_far("nearkin_dead_letters_total"), "gaps": so_far("nearkin_ingest_gaps_total"),
                   "rewinds": so_far("nearkin_ingest_rewinds_total")}),
        ],
    ],
    "Queries": [
        [
            graph("Query latency", "s", "The search itself, without HTTP.", percentiles("nearkin_query_seconds")),
            graph("Queries", "reqps", "By signal, and those that found nothing.",
                  {"{{by}}": rate("nearkin_query_seconds_count", "by"),
                   "empty answers": rate("nearkin_empty_answers_total")}),
            graph("HTTP errors", "reqps", "By status.", {"{{status}}": rate("nearkin_http_errors_total", "status")}),
        ],
        [
            graph("Index size", "short", "Live documents in each replica.",
                  {"{{instance}}": f"nearkin_index_documents{SERVE}"}),
            graph("Replica staleness", "s", "Since each replica last had all of the store. It grows if Redis is down.",
                  {"{{instance}}": f"nearkin_replica_staleness_seconds{SERVE}"}),
            graph("Replica lag", "short", "Change-log entries still to apply, when Redis last answered.",
                  {"{{instance}}": f"nearkin_replica_lag_entries{SERVE}"}),
        ],
    ],
    "Model": [
        [
            figure("Live model", "none", "The roles differ only during a switch.",
                   {"{{role}}: {{model}}": "count by (role, model) (nearkin_model_info)"}, text="name"),
            figure("Model age", "s", "Since the live model was made.",
                   {"age": "time() - (max(nearkin_model_created_timestamp_seconds) > 0)"}),
            figure("Untrained changes", "short", "Since training was last attempted.",
                   {"changes": "max(nearkin_untrained_changes)"}),
            figure("Mean training time", "s", "With the gate, since the trainer started.",
                   {"mean": "sum(nearkin_training_seconds_sum) / (sum(nearkin_training_seconds_count) > 0)"}),
        ],
        [
            graph("Drift", "short", "How unlike the model's documents the new ones are. 1 starts a retrain.",
                  {"{{signal}}": "max by (signal) (nearkin_drift_ratio)"}),
            graph("Gate verdicts", "short", "Since the trainer started.",
                  {"{{verdict}}": so_far("nearkin_gate_verdicts_total", "verdict")}),
            graph("Backfill", "percentunit", "Stored codes that have been checked against the live model.",
                  {"done": "max(nearkin_backfill_ratio)"}),
        ],
    ],
    "Processes and Redis": [
        [
            graph("Ready processes", "short", "By role.", {"{{job}}": "sum by (job) (nearkin_ready)"}),
            graph("CPU", "percentunit", "Of one core. An ingest worker or a replica near 100% is at its limit.",
                  {"{{job}} {{instance}}": rate(f"process_cpu_seconds_total{ROLES}", "job, instance")}),
            graph("Memory", "bytes", "Each process's resident memory, and what the Redis primaries use.",
                  {"{{job}} {{instance}}": f"process_resident_memory_bytes{ROLES}",
                   "Redis": "max(nearkin_redis_memory_bytes)"}),
            graph("Redis fullness", "percentunit", "The fullest primary. Writes stop at 100%.",
                  {"used": "max(nearkin_redis_memory_ratio)"}),
        ],
    ],
}  # fmt: skip


def build() -> str:
    coordination = dashboard.Dashboard("nearkin").uid("nearkin").time("now-1h", "now").refresh("10s")
    coordination.tooltip(DashboardCursorSync.CROSSHAIR)
    for title, lines in ROWS.items():
        coordination.with_row(dashboard.Row(title))
        for line in lines:
            for panel in line:
                coordination.with_panel(panel.datasource(PROMETHEUS).span(WIDTH // len(line)))
    built = coordination.build()
    for number, built_panel in enumerate(built.panels or [], 1):
        built_panel.id_val = number
    return JSONEncoder(sort_keys=True, indent=1).encode(built)


if __name__ == "__main__":
    print(build())
