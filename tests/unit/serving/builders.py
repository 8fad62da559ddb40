"""Eligibility rules from rows. Times are small integers."""

import pyarrow as pa

from ncf_pipeline.serving import eligibility_rules
from ncf_pipeline.serving.eligibility_rules import EligibilityRules
from ncf_pipeline.serving.serving_period import ServingPeriod

PERIOD = ServingPeriod(10, 20)
LATER_PERIOD = ServingPeriod(20, 30)


def build_table(schema, rows):
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def list_rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def build_refusal(customer_id, offer_id, refused_at=1, responded_at=None):
    return customer_id, offer_id, "complaint", refused_at, responded_at


def build_rules(catalog=(), exclusions=(), opt_outs=(), refusals=(), withdrawn_offers=(), period=PERIOD):
    """A row of `catalog` is a dictionary of its non-null columns, and `withdrawn_offers` are ids. Others are tuples."""
    return EligibilityRules(
        catalog=pa.Table.from_pylist(list(catalog), eligibility_rules.CATALOG_SCHEMA),
        withdrawn_offers=pa.table([list(withdrawn_offers)], schema=eligibility_rules.WITHDRAWN_OFFERS_SCHEMA),
        exclusions=build_table(eligibility_rules.EXCLUSIONS_SCHEMA, exclusions),
        opt_outs=build_table(eligibility_rules.OPT_OUTS_SCHEMA, opt_outs),
        refusals=build_table(eligibility_rules.REFUSALS_SCHEMA, refusals),
        serving_period=period,
    )
