"""After any sequence of commands and damaged inputs, no excluded customer, refused pair or ended offer is live."""

import random
from datetime import date, timedelta

import pytest

from benchmarks.synthetic_data import format_customer_id, format_offer_id
from tests.helpers.data import build_events, concat_frames, generate_clicks
from tests.helpers.ingestion import build_csv
from tests.helpers.project import DIVERGENT_MODEL_CONFIG

COMMAND_COUNT = 12
OFFER_IDS = [format_offer_id(index) for index in range(60)]
LIVE_PAIRS_QUERY = """
    SELECT customer_id, offer_id FROM offer_scores
    UNION SELECT customer_id, offer_id FROM offer_audiences
    UNION SELECT NULL, offer_id FROM fallback_scores
    UNION SELECT NULL, similar_offer_id FROM similar_offers
"""


class Simulation:
    """Applies random commands to a project, and tracks the rules that its runs have read."""

    def __init__(self, project, seed):
        self.project = project
        self.generator = random.Random(seed)
        self.day = date(2025, 3, 10)
        self.excluded_customer_ids = set()
        self.erased_customer_ids = set()
        self.ended_offer_ids = set()
        self.refused_pairs = set()

    def run_valid_partition(self):
        self._run_with_new_rules(expected_exit_code=0)

    def run_rejected_partition(self):
        self.project.update_config(model=DIVERGENT_MODEL_CONFIG)
        self._run_with_new_rules(expected_exit_code=1)
        self.project.update_config(model={"learning_rate": None})

    def run_with_damaged_table(self):
        config_key, csv_text = self.generator.choice(
            [
                ("exclusions", "customer_id"),
                ("exclusions", ""),
                ("offers", "offer_id,ends_at"),
                ("offers", build_csv(*OFFER_IDS, header="offer_id")),
                ("offers", f"offer_id,ends_at\n{OFFER_IDS[0]},not a date"),
            ]
        )
        self.project.write_reference_table(config_key, csv_text)
        self.day += timedelta(days=1)
        assert self.project.run_partition(self.day.isoformat(), expected_exit_code=None).exit_code != 0

    def roll_back_champion(self):
        self.project.run_command("rollback", expected_exit_code=None)

    def promote_version(self):
        versions = sorted(version for version, status in self.project.statuses.items() if status != "rejected")
        self.project.run_command("promote", self.generator.choice(versions))

    def erase_customer(self):
        customer_id = format_customer_id(self.generator.randrange(300))
        self.project.run_command("forget", customer_id)
        self.erased_customer_ids.add(customer_id)

    def list_ineligible_live_pairs(self):
        ineligible_customer_ids = self.excluded_customer_ids | self.erased_customer_ids
        return [
            (customer_id, offer_id)
            for customer_id, offer_id in self.project.fetch_rows(LIVE_PAIRS_QUERY)
            if customer_id in ineligible_customer_ids
            or offer_id in self.ended_offer_ids
            or (customer_id, offer_id) in self.refused_pairs
        ]

    def _run_with_new_rules(self, expected_exit_code):
        """Make a live customer, offer and pair ineligible. The refusal's row is in this run's history only."""
        self.day += timedelta(days=1)
        excluded_row, ended_row, refused_row = self.generator.sample(self.project.get_scores(), 3)
        self.excluded_customer_ids.add(excluded_row.customer_id)
        self.ended_offer_ids.add(ended_row.offer_id)
        self.refused_pairs.add((refused_row.customer_id, refused_row.offer_id))

        # A later response would lift a refusal.
        refused_events = build_events(*((*pair, self.day.isoformat(), "complaint") for pair in self.refused_pairs))
        clicks = generate_clicks().join(refused_events, on=["customer_id", "offer_id"], how="anti")
        refusal = refused_events.filter(customer_id=refused_row.customer_id, offer_id=refused_row.offer_id)
        self.project.write_history(concat_frames(clicks, refusal))
        catalog_rows = [f"{offer_id},{'2025-03-01' * (offer_id in self.ended_offer_ids)}" for offer_id in OFFER_IDS]
        self.project.write_reference_table("offers", build_csv(*catalog_rows, header="offer_id,ends_at"))
        exclusions = build_csv(*sorted(self.excluded_customer_ids), header="customer_id")
        self.project.write_reference_table("exclusions", exclusions)
        self.project.run_partition(self.day.isoformat(), expected_exit_code)


@pytest.mark.parametrize("seed", range(2))
def test_random_command_sequence_never_serves_ineligible_pair(published_project, seed):
    simulation = Simulation(published_project, seed)
    commands = [
        simulation.run_valid_partition,
        simulation.run_rejected_partition,
        simulation.run_with_damaged_table,
        simulation.roll_back_champion,
        simulation.promote_version,
        simulation.erase_customer,
    ]
    sequence = simulation.generator.sample(commands * 2, COMMAND_COUNT)
    for command in [simulation.run_valid_partition, *sequence]:
        command()
        assert published_project.get_scores()
        assert simulation.list_ineligible_live_pairs() == [], command.__name__
