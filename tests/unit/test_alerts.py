"""The delivery of alerts to a loopback webhook."""

import os
from dataclasses import replace

import pytest

from ncf_pipeline import alerts
from ncf_pipeline.alerts import AlertEvent, send_alert, send_pending_alerts
from ncf_pipeline.config.schema import PipelineConfig, ScheduleConfig, SourceConfig, StoreConfig
from tests.helpers.environment import LOOPBACK_HOST, find_free_port
from tests.helpers.webhook import WEBHOOK_SECRET, start_webhook


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setattr(alerts, "RETRY_DELAYS_SECONDS", (0, 0))
    with start_webhook() as webhook:
        yield webhook


@pytest.fixture
def config(tmp_path, webhook):
    schedule = ScheduleConfig(webhook=webhook.url)
    return PipelineConfig(SourceConfig("history.csv"), store=StoreConfig(str(tmp_path)), schedule=schedule)


def send_failure(config, reason="the reason"):
    send_alert(config, AlertEvent.FAILED, "2025-03-10", reason)


def test_payload_has_documented_fields(config, webhook):
    send_alert(config, AlertEvent.REJECTED, "2025-03-10", "the reason", "2025-03-10.1")
    (payload,) = webhook.payloads
    assert "the reason" in payload.pop("text")
    assert payload == {
        "event": "rejected",
        "partition": "2025-03-10",
        "version": "2025-03-10.1",
        "reason": "the reason",
        "store": config.store.path,
    }


@pytest.mark.parametrize("status", [429, 503])
def test_transient_status_is_retried_at_once(config, webhook, status):
    webhook.error_statuses = [status, status]
    send_failure(config)
    assert send_pending_alerts(config) is None
    assert len(webhook.payloads) == 1


@pytest.mark.parametrize("statuses", [[302], [404], [503, 503, 503]])
def test_undelivered_alert_is_reported_and_sent_later_once(config, webhook, statuses, caplog):
    webhook.error_statuses = list(statuses)
    send_failure(config)
    assert webhook.payloads == []
    assert str(statuses[0]) in caplog.text
    assert WEBHOOK_SECRET not in caplog.text
    send_pending_alerts(config)
    send_pending_alerts(config)
    assert len(webhook.payloads) == 1


def test_pending_alerts_keep_their_order_across_failure(config, webhook):
    unreachable_schedule = ScheduleConfig(webhook=f"http://{LOOPBACK_HOST}:{find_free_port()}/")
    for reason in ("first", "second"):
        send_failure(replace(config, schedule=unreachable_schedule), reason)
    webhook.error_statuses = [503]
    assert "503" in send_pending_alerts(config)
    assert send_pending_alerts(config) is None
    assert [payload["reason"] for payload in webhook.payloads] == ["first", "second"]


def test_expired_alert_is_deleted_unsent(config, webhook, tmp_path):
    webhook.error_statuses = [404]
    send_failure(config)
    (path,) = (tmp_path / "alerts").glob("*.json")
    os.utime(path, (0, 0))
    send_pending_alerts(config)
    assert webhook.payloads == []
    assert not path.exists()


def test_refused_alert_does_not_delay_later_ones(config, webhook):
    webhook.error_statuses = [400, 400, 400]
    for reason in ("first", "second"):
        send_failure(config, reason)
    assert "400" in send_pending_alerts(config)
    assert [payload["reason"] for payload in webhook.payloads] == ["second"]
