"""Finding, validating and resolving `ncf.toml`."""

import re
from dataclasses import replace
from datetime import date
from functools import cache, reduce

import pytest
from pydantic import TypeAdapter

from ncf_pipeline.config import loading
from ncf_pipeline.config.loading import DEMO_CONFIG_PATH, find_config, load_config
from ncf_pipeline.config.schema import (
    CatalogConfig,
    PipelineConfig,
    ScheduleConfig,
    ScoringConfig,
    SourceConfig,
    StoreConfig,
    TableSourceConfig,
    redact_config,
)
from ncf_pipeline.errors import UsageError

SECRET = "hunter2"
SECRET_URI = f"postgresql://reader:{SECRET}@db.invalid/shop"
SECRET_CONFIG = PipelineConfig(
    SourceConfig(SECRET_URI, offers=CatalogConfig(SECRET_URI), exclusions=TableSourceConfig(SECRET_URI)),
    schedule=ScheduleConfig(webhook=f"https://hooks.invalid/{SECRET}"),
)
# Building the schema is most of the cost of `load_config`, so the tests share one.
CACHED_TYPE_ADAPTER = cache(TypeAdapter)


@pytest.fixture(autouse=True)
def _cache_type_adapter(monkeypatch):
    monkeypatch.setattr(loading, "TypeAdapter", CACHED_TYPE_ADAPTER)


@pytest.fixture
def config_path(tmp_path):
    return tmp_path / "ncf.toml"


def load_settings(path, settings):
    """Load a config with `source.uri` and `settings`, which maps dotted keys to values in TOML syntax."""
    settings = {"source.uri": "'history.csv'"} | settings
    path.write_text("\n".join(f"{key} = {value}" for key, value in settings.items()), encoding="utf-8")
    return load_config(path)


def get_error_details(path, settings):
    """Assert that `settings` raise a `UsageError` that starts with `path`, and return the rest of its message."""
    with pytest.raises(UsageError, match=f"^{re.escape(str(path))}") as error:
        load_settings(path, settings)
    return str(error.value).removeprefix(str(path))


def get_setting(config, key):
    return reduce(getattr, key.split("."), config)


def list_dotted_keys(message):
    return re.findall(r"[A-Za-z_]+(?:\.\w+)+", message)


def test_load_config_only_uri_has_defaults(config_path, tmp_path):
    expected = PipelineConfig(
        SourceConfig(str(tmp_path / "history.csv")), store=StoreConfig(str(tmp_path / "ncf_store"))
    )
    assert load_settings(config_path, {}) == expected


@pytest.mark.parametrize(
    ("key", "valid_value", "invalid_value"),
    [
        ("source.lookback_days", 1, 0),
        ("source.lookback_days", 99_999, 100_000),
        ("source.outcomes.attribution_days", 0, -1),
        ("source.outcomes.attribution_days", 3650, 3651),
        ("validation.max_bad_share", 0, -0.5),
        ("validation.max_rewritten_share", 1, 1.5),
        ("store.keep_versions", 1, 0),
        ("model.embedding_dim", 1, 0),
        ("model.embedding_dim", 1024, 1025),
        ("model.learning_rate", 1e-9, 0),
        ("model.weight_decay", 0, -0.5),
        ("model.seed", 0, -1),
        ("model.max_epochs", 1, 0),
        ("model.full_every", 1, 0),
        ("model.window_days", 1, 0),
        ("scoring.top_k", 1, 0),
        ("scoring.audience_size", 1, 0),
        ("scoring.similar_k", 1, 0),
        ("scoring.shap_offers", 1, 0),
        ("scoring.shap_samples", 1, 0),
    ],
)
def test_load_config_range_boundary_separates_valid_from_invalid(config_path, key, valid_value, invalid_value):
    assert get_setting(load_settings(config_path, {key: valid_value}), key) == valid_value
    details = get_error_details(config_path, {key: invalid_value})
    assert key in details
    assert details.endswith(f" {invalid_value}.")


@pytest.mark.parametrize(
    ("key", "value", "displayed_value"),
    [
        ("source.uri", "' '", "' '"),
        ("source.separator", "''", "''"),
        ("source.header", "'user'", "'user'"),
        ("source.timezone", "'../UTC'", "'../UTC'"),
        ("schedule.timezone", "'Europe/Nowhere'", "'Europe/Nowhere'"),
        ("schedule.cadence", "'2d'", "'2d'"),
        ("schedule.start_date", "'yesterday'", "'yesterday'"),
        ("model.architecture", "'transformer'", "'transformer'"),
        ("model.loss", "'hinge'", "'hinge'"),
        ("model.device", "'tpu'", "'tpu'"),
        ("model.learning_rate", "inf", "inf"),
        ("model.weight_decay", "nan", "nan"),
        ("model.hidden_dims", "[]", "[]"),
        ("model.hidden_dims", "[8, -4]", "-4"),
        ("model.hidden_dims", str([2] * 9), str([2] * 9)),
        ("scoring.top_k", "2.5", "2.5"),
        ("scoring", "5", "5"),
    ],
)
def test_load_config_invalid_value_names_key_and_value(config_path, key, value, displayed_value):
    details = get_error_details(config_path, {key: value})
    assert key in details
    assert details.endswith(f" {displayed_value}.")


def test_load_config_end_date_before_start_date_names_both(config_path):
    details = get_error_details(config_path, {"schedule.start_date": "2025-03-02", "schedule.end_date": "2025-03-01"})
    assert {"start_date", "2025-03-02", "end_date", "2025-03-01"} <= set(re.findall(r"[\w-]+", details))


def test_load_config_end_date_on_start_date_is_valid(config_path):
    config = load_settings(config_path, {"schedule.start_date": "2025-03-01", "schedule.end_date": "2025-03-01"})
    assert config.schedule.end_date == date(2025, 3, 1)


@pytest.mark.parametrize(
    ("key", "expected_suggestion"),
    [
        ("scoring.topk", "scoring.top_k"),
        ("model.SEED", "model.seed"),
        ("model.top_k", "scoring.top_k"),
        ("source.customer_id", "source.columns.customer_id"),
        ("source.offers.columns.end_at", "source.offers.columns.ends_at"),
        ("source.exclusions.url", "source.exclusions.uri"),
    ],
)
def test_load_config_unknown_key_suggests_known_key(config_path, key, expected_suggestion):
    assert list_dotted_keys(get_error_details(config_path, {key: "'value'"})) == [key, expected_suggestion]


def test_load_config_unknown_section_suggests_known_section(config_path):
    assert re.search(r"\bscorring\b.*\bscoring\b", get_error_details(config_path, {"scorring.top_k": 5}))


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        pytest.param(b"", "source.uri", id="empty"),
        pytest.param(b"[source", "TOML", id="malformed"),
        pytest.param("source.uri = 'a'".encode("utf-16"), "UTF-8", id="utf_16"),
    ],
)
def test_load_config_unusable_file_names_file_and_cause(config_path, content, expected_text):
    config_path.write_bytes(content)
    with pytest.raises(UsageError, match=f"{re.escape(str(config_path))}.*{expected_text}"):
        load_config(config_path)


def test_load_config_missing_file_names_file(config_path):
    with pytest.raises(UsageError, match=re.escape(str(config_path))):
        load_config(config_path)


def test_load_config_byte_order_mark_is_ignored(config_path):
    config_path.write_text("source.uri = '/data/history.csv'", encoding="utf-8-sig")
    assert load_config(config_path).source.uri == "/data/history.csv"


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("source.offers", "'/data/offers.csv'", CatalogConfig("/data/offers.csv")),
        ("source.exclusions", "'/data/exclusions.csv'", TableSourceConfig("/data/exclusions.csv")),
        ("source.tenant", "7", "7"),
        ("source.outcomes.positive", "'bought'", ("bought",)),
        ("source.outcomes.positive", "[4, 4.5, true]", ("4", "4.5", "true")),
        ("source.outcomes.suppress", "[]", ()),
        ("source.filter", "{ channel = 'web', rating = [4, 5] }", {"channel": ("web",), "rating": ("4", "5")}),
    ],
)
def test_load_config_shorthand_is_expanded(config_path, key, value, expected):
    assert get_setting(load_settings(config_path, {key: value}), key) == expected


@pytest.mark.parametrize("key", ["source.uri", "source.offers.uri", "source.exclusions.uri", "store.path"])
def test_load_config_relative_path_resolves_from_config_directory(config_path, tmp_path, key):
    assert get_setting(load_settings(config_path, {key: "'../data/a'"}), key) == str(tmp_path.parent / "data/a")


def test_load_config_tilde_path_resolves_from_home(config_path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert load_settings(config_path, {"source.uri": "'~/*.csv'"}).source.uri == str(tmp_path / "home/*.csv")


@pytest.mark.parametrize("uri", [SECRET_URI, "s3://bucket/history/", "${DATA_DIRECTORY}/history.csv"])
def test_load_config_uri_or_variable_is_not_resolved(config_path, uri):
    assert load_settings(config_path, {"source.uri": repr(uri)}).source.uri == uri


def test_load_config_demo_stores_in_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(DEMO_CONFIG_PATH).store.path == str(tmp_path / "ncf_store")


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"source = '{SECRET_URI}'", id="section_is_text"),
        pytest.param(f"source.uri = ['{SECRET_URI}']", id="uri_is_list"),
        pytest.param(f"source.uri = '{SECRET_URI}", id="malformed"),
        pytest.param(f"source.url = '{SECRET_URI}'", id="unknown_key"),
        pytest.param(f"source = {{ uri = 'a', password = '{SECRET}' }}", id="unknown_secret_key"),
        pytest.param(f"source.offers = '{SECRET_URI}'", id="missing_uri"),
        pytest.param(f"source.uri = 'a'\nschedule.webhook = ['hooks.invalid/{SECRET}']", id="webhook_is_list"),
        pytest.param(f"source = {{ uri = 'a', offers = ['{SECRET_URI}'] }}", id="table_is_list"),
        pytest.param(
            f"source.uri = 'a'\nschedule = {{ webhook = '{SECRET}', end_date = 1999-01-01 }}", id="invalid_section"
        ),
    ],
)
def test_load_config_invalid_file_with_secret_omits_it(config_path, content):
    config_path.write_text(content)
    with pytest.raises(UsageError) as error:
        load_config(config_path)
    assert SECRET not in str(error.value)
    assert error.value.__suppress_context__


@pytest.mark.parametrize(
    ("explicit_path", "variable", "expected_name"),
    [
        ("explicit.toml", "variable.toml", "explicit.toml"),
        (None, "variable.toml", "variable.toml"),
        (None, "", "ncf.toml"),
    ],
)
def test_find_config_several_candidates_follows_precedence(
    config_path, tmp_path, monkeypatch, explicit_path, variable, expected_name
):
    config_path.touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NCF_CONFIG", variable)
    assert find_config(explicit_path) == tmp_path / expected_name


def test_find_config_no_candidate_returns_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_config() == DEMO_CONFIG_PATH


def test_redact_config_with_secrets_removes_only_secrets():
    config = replace(SECRET_CONFIG, scoring=ScoringConfig(top_k=3, ray_address=f"ray://ray.invalid?token={SECRET}"))
    redacted_uri = "postgresql://reader@db.invalid/shop"
    table = TableSourceConfig(redacted_uri)
    expected = PipelineConfig(
        SourceConfig(redacted_uri, offers=CatalogConfig(redacted_uri), exclusions=table), scoring=ScoringConfig(top_k=3)
    )
    assert redact_config(config) == expected


def test_redact_config_without_secrets_is_unchanged():
    config = PipelineConfig(SourceConfig("/data/history.csv"))
    assert redact_config(config) == config


def test_config_repr_with_secrets_omits_them():
    assert SECRET not in repr(SECRET_CONFIG)


def test_redact_config_omits_anonymous_ids():
    config = PipelineConfig(SourceConfig("/data/history.csv", anonymous_ids=("4711",)))
    assert redact_config(config).source.anonymous_ids is None


@pytest.mark.parametrize(
    ("key", "value"),
    [("model.embedding_dim", "true"), ("model.hidden_dims", "[8, true]"), ("validation.max_bad_share", "false")],
)
def test_load_config_boolean_for_number_raises_error_naming_key(config_path, key, value):
    assert key in get_error_details(config_path, {key: value})


def test_load_config_error_spells_booleans_as_toml(config_path):
    assert "true or false" in get_error_details(config_path, {"model.labelled": "'false'"})
