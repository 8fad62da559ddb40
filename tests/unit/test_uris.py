"""The expansion and redaction of URIs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ncf_pipeline.errors import UsageError
from ncf_pipeline.uris import expand_environment_variables, redact_secrets, redact_uri
from tests.unit.store.builders import PROPERTY_SETTINGS


def test_expand_variables_set_variables_are_replaced_literally(monkeypatch):
    monkeypatch.setenv("NCF_TEST_USER", "reader")
    monkeypatch.setenv("NCF_TEST_PASSWORD", r"a\1${NCF_TEST_USER}")
    uri = expand_environment_variables("postgresql://${NCF_TEST_USER}:${NCF_TEST_PASSWORD}@db.invalid/$name")
    assert uri == r"postgresql://reader:a\1${NCF_TEST_USER}@db.invalid/$name"


def test_expand_variables_unset_variable_is_named_without_secret(monkeypatch):
    monkeypatch.delenv("NCF_TEST_HOST", raising=False)
    with pytest.raises(UsageError, match="NCF_TEST_HOST") as error:
        expand_environment_variables("postgresql://reader:hunter2@${NCF_TEST_HOST}/shop")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("postgresql://reader:hunter2@db.invalid:5432/shop", "postgresql://reader@db.invalid:5432/shop"),
        ("postgresql://db.invalid/shop?password=hunter2", "postgresql://db.invalid/shop"),
        ("postgresql://db.invalid/shop?a=1&SSLPassword=hunter2&b=2", "postgresql://db.invalid/shop?a=1&b=2"),
        ("postgresql://db.invalid:5432/shop?password=hun@ter2", "postgresql://db.invalid:5432/shop"),
        ("postgresql://reader@server:hunter2@db.invalid/shop", "postgresql://reader@server@db.invalid/shop"),
        ("postgresql://reader:hunter2?key=x@db.invalid/shop", "postgresql://reader"),
        ("s3://bucket/history?X-Amz-Security-Token=hunter2&X-Amz-Signature=a", "s3://bucket/history"),
        ("s3://key-id:hunter2@bucket/history", "s3://bucket/history"),
        ("s3://bucket/history?region=eu&access_key=a&secret=b&session_token=c", "s3://bucket/history?region=eu"),
    ],
)
def test_redact_uri_with_secret_removes_only_secret(uri, expected):
    assert redact_uri(uri) == expected


@pytest.mark.parametrize(
    "uri",
    [
        "/data/a:b@c?key=1",
        "postgresql://reader@db.invalid:5432/shop?sslmode=require",
        "s3://bucket/a@b.csv",
        "postgresql://db.invalid:5432/shop?user=a@b",
    ],
)
def test_redact_uri_without_secret_is_unchanged(uri):
    assert redact_uri(uri) == uri


@PROPERTY_SETTINGS
@given(st.text("ab1@:/?#&%\n ", min_size=1, max_size=12))
def test_redact_uri_unencoded_delimiters_in_password_are_removed(password):
    assert redact_uri(f"postgresql://reader:{password}@db.invalid/shop") == "postgresql://reader@db.invalid/shop"


@pytest.mark.parametrize(
    ("uri", "message", "expected"),
    [
        pytest.param("postgresql://reader:hunter2@db.invalid", "reader hunter2", "reader ***", id="password"),
        pytest.param("postgresql://a@b:hunter2@db.invalid", "hunter2", "***", id="at_sign_in_user"),
        pytest.param("postgresql://db.invalid?password=hunter2", "'hunter2'", "'***'", id="parameter"),
        pytest.param("postgresql://reader:hun%20ter@db.invalid", "hun ter, hun%20ter", "***, ***", id="decoded"),
        pytest.param("postgresql://reader:hun@ter/2@db.invalid", "host ter, port 2", "host ***, port ***", id="split"),
        pytest.param("postgresql://reader:a@db.invalid", "database a", "database ***", id="whole_words"),
        pytest.param("postgresql://reader:.*@db.invalid", "value .* failed", "value *** failed", id="regex_syntax"),
    ],
)
def test_redact_secrets_quoted_secret_is_masked(uri, message, expected):
    assert redact_secrets(message, uri) == expected


def test_redact_secrets_password_from_variable_is_masked(monkeypatch):
    monkeypatch.setenv("NCF_TEST_URI", "postgresql://reader:hunter2@db.invalid/shop")
    assert redact_secrets("invalid hunter2", "${NCF_TEST_URI}") == "invalid ***"


def test_redact_secrets_multiline_message_becomes_one_line():
    assert redact_secrets("first\n\tsecond\n", "postgresql://db.invalid/shop") == "first second"
