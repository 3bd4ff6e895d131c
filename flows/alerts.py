"""Sends alerts and heartbeats. Their URLs are secrets, so only the type of an error is reported, never its message."""

import json
import logging
import re
from collections.abc import Callable
from typing import Any

import httpx
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.events import emit_event

from camu_lib.config.settings import Settings
from camu_lib.enforcement.publication import publish_snapshot
from camu_lib.monitoring.operational_alerts import raise_run_and_model_alerts
from camu_lib.store.alerts import list_channels, list_undelivered_alerts, record_delivery
from camu_lib.store.database import build_lock
from camu_lib.types import describe_error_type

log = logging.getLogger("camu_lib.alerts")
REQUEST_TIMEOUT_SECONDS = 10
DISCORD_URL_PATTERN = re.compile(r"https://discord(app)?\.com/api/webhooks/")


class AppriseDeliveryError(Exception):
    pass


def send_alerts(settings: Settings) -> None:
    """Deliver each alert once to each channel. After a failure, a channel's remaining alerts wait for the next run."""
    senders: dict[str, Callable[[Settings, dict[str, Any]], None]] = {
        "event": _emit_event,
        "webhook": _post_to_webhook,
        "block": _notify_block,
    }
    has_attempted_delivery = False
    with build_lock(settings.home, "alerts"):
        raise_run_and_model_alerts(settings)
        for channel in list_channels(settings):
            for alert in list_undelivered_alerts(settings.home, channel):
                has_attempted_delivery, failure = True, None
                try:
                    senders[channel](settings, alert)
                except Exception as error:
                    failure = describe_error_type(error)
                record_delivery(settings.home, alert["alert_id"], channel, failure)
                if failure:
                    log.warning("Alerts were not sent to the %s (%s); the next run tries again", channel, failure)
                    break
    if has_attempted_delivery:
        publish_snapshot(settings)


def send_heartbeat(settings: Settings) -> None:
    if url := settings.alerts.heartbeat_url:
        try:
            httpx.get(url.get_secret_value(), timeout=REQUEST_TIMEOUT_SECONDS, follow_redirects=True).raise_for_status()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            log.warning("The heartbeat was not sent (%s)", describe_error_type(error))


def _emit_event(settings: Settings, alert: dict[str, Any]) -> None:
    log.warning("Alert: %s", alert["message"])
    resource = {"prefect.resource.id": f"camu.alert.{alert['alert_id']}"}
    emit_event(f"camu.alert.{alert['kind']}", resource, payload=_build_payload(alert))


def _post_to_webhook(settings: Settings, alert: dict[str, Any]) -> None:
    """Slack shows `text` and ignores the rest. Discord refuses that body, so Apprise sends its form and others."""
    assert settings.alerts.webhook_url
    url, text = settings.alerts.webhook_url.get_secret_value(), f"CAMU: {_format_message(alert)}"
    if url.startswith(("http://", "https://")) and not DISCORD_URL_PATTERN.match(url):
        httpx.post(url, json={"text": text} | _build_payload(alert), timeout=REQUEST_TIMEOUT_SECONDS).raise_for_status()
        return
    from apprise import Apprise

    logging.getLogger("apprise").disabled = True  # it logs the URL
    if not Apprise(url).notify(text):
        raise AppriseDeliveryError


def _notify_block(settings: Settings, alert: dict[str, Any]) -> None:
    block = Block.load(settings.alerts.block)
    if not isinstance(block, NotificationBlock):
        raise TypeError
    with block.raise_on_failure():  # most blocks would otherwise swallow a delivery error
        block.notify(_format_message(alert), f"CAMU: {alert['kind']}")  # type: ignore[unused-coroutine]


def _format_message(alert: dict[str, Any]) -> str:
    return f'{alert["message"]}\nStart from: camu sql "{alert["query"]}"'


def _build_payload(alert: dict[str, Any]) -> dict[str, Any]:
    fields = {name: alert[name] for name in ("alert_id", "kind", "source", "run_id", "message", "query")}
    return fields | {"details": json.loads(alert["details"])}
