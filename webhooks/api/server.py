"""What concerns the whole server: the key's own view of it, pauses, subscriptions and the audit export."""

from collections.abc import Iterator
from functools import partial

from flask import Response
from msgspec import structs

from connectors.common import jsontext
from connectors.common.problem import invalid
from connectors.common.text import iso
from jobs.model import SETTLED, Subscription
from jobs.rules import controls
from jobs.rules.messages import outbox
from webhooks.api.routing import route
from webhooks.service import service
from webhooks.use_cases import browsing, engines, pausing
from webhooks.use_cases.addresses import check_address
from webhooks.use_cases.caller import Caller
from webhooks.use_cases.requests import AuditFilter, PauseFields, Subscribe, Unpause, Unsubscribe
from webhooks.use_cases.responses import Deleted, Me, PauseList, PauseObject, ProviderList, SubscriptionObject, ToolList
from webhooks.writing import as_json


@route("GET", "/me", answer=Me)
def read_me(caller: Caller) -> Me:
    """Test a key, and see what it may do."""
    return Me(
        name=caller.own_name,
        workspace=caller.workspace or None,
        scopes=list(caller.key.scopes),
        tools=[tool.name for tool in browsing.tools(caller)],
        inline=caller.may_name_urls,
        url=service().base_url,
        **structs.asdict(_pauses(caller)),
    )


@route("GET", "/tools", answer=ToolList)
def list_tools(caller: Caller) -> ToolList:
    """List the configured tools that this key may use."""
    return ToolList(data=browsing.tools(caller), next_cursor=None)


@route("GET", "/providers", answer=ProviderList)
def list_providers(caller: Caller) -> ProviderList:
    """List the model providers that this key may use, its default first."""
    return ProviderList(data=engines.listed(caller), next_cursor=None)


@route("POST", "/pause", "pause", answer=PauseList)
def pause(caller: Caller, fields: PauseFields) -> PauseList:
    """Hold everything, or one tool, key or workspace. Once this has answered, nothing that it covers is sent."""
    pausing.pause(caller, fields)
    return _pauses(caller)


@route("POST", "/unpause", "pause", answer=PauseList)
def unpause(caller: Caller, fields: Unpause) -> PauseList:
    """Lift the pause on everything, or the one on a tool or key."""
    pausing.unpause(caller, fields)
    return _pauses(caller)


@route("POST", "/subscriptions", "subscribe", answer=SubscriptionObject, statuses=(201,))
def subscribe(caller: Caller, fields: Subscribe) -> Response:
    """Have every run that this key can read POSTed to a URL when it comes to one of these statuses."""
    check_address(fields.url, "url", service(), confined=caller.is_confined)
    waiter = outbox.new_waiter(fields.url, fields.events or list(SETTLED), None, service().setup, caller.name)
    waiter.id, waiter.subscription = _subscription_id(caller, fields.url), True
    subscription = Subscription(waiter=waiter, key_name=caller.name, workspace=caller.workspace or None)
    service().store.change(partial(controls.subscribe, subscription))
    return as_json(SubscriptionObject(id=waiter.id, url=waiter.shown_url, events=waiter.on), 201)


@route("DELETE", "/subscriptions/<subscription_id>", "subscribe", answer=Deleted)
def unsubscribe(caller: Caller, subscription_id: str) -> Deleted:
    """End a subscription. Repeatable."""
    end = partial(controls.unsubscribe, subscription_id, caller.name, any_key=caller.has("admin"))
    return Deleted(id=subscription_id, deleted=service().store.change(end))


@route("DELETE", "/subscriptions", "subscribe", answer=Deleted)
def unsubscribe_url(caller: Caller, fields: Unsubscribe) -> Deleted:
    """End a subscription, named by its `id` or its `url`."""
    if not fields.id and not fields.url:
        raise invalid("id", "name the subscription by its id, or by its url.")
    return unsubscribe(caller, fields.id or _subscription_id(caller, fields.url or ""))


@route("GET", "/audit", "audit", answer=None)
def export_audit(caller: Caller, fields: AuditFilter) -> Response:
    """Export every run's actions and decisions as JSON Lines, oldest first."""
    read = service().store.read
    first = read.audit(fields.cursor, 200)  # before the answer begins, so that a store that is down gets its 503

    def lines() -> Iterator[str]:
        events, cursor = first
        while cursor:
            yield "".join(f"{jsontext.dump(event)}\n" for event in events)
            events, cursor = read.audit(cursor, 200)

    return Response(lines(), mimetype="application/x-ndjson")


def _subscription_id(caller: Caller, url: str) -> str:
    return "sub_" + jsontext.digest(caller.name, url, *filter(None, [caller.is_server_wide and caller.workspace]))[:20]


def _pauses(caller: Caller) -> PauseList:
    listed = [
        PauseObject(
            tool=held.tool, key=held.key, workspace=held.workspace, by=held.by, note=held.note, since=iso(held.at)
        )
        for held in pausing.pauses(caller)
    ]
    return PauseList(paused=bool(listed), pauses=listed)
