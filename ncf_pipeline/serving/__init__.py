"""From a trained version to what users read: its model files, eligibility, recommendation tables and explanations."""
