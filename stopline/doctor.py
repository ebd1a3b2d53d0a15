"""`stopline doctor`: looks for the usual dead ends. It sends no effect and posts no message."""

import difflib
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import structs

from approval.channels.base import Channel
from connectors.common import redact
from connectors.common.findings import Finding, faults_or
from connectors.common.text import counted
from connectors.http import client
from connectors.http.exchange import Outbound
from connectors.http.guard import Blocked, Guard, is_loopback
from connectors.http.proxy import ProxyFault
from connectors.providers import checking
from connectors.providers.base import Provider
from connectors.providers.settings import ProviderSettings
from jobs.config import Setup, Workspace
from jobs.rules import indexes
from jobs.settings import snapshot
from jobs.settings.snapshot import SettingsSnapshot
from jobs.store import upgrade
from jobs.store.faults import NewerFormat, StoreUnavailable
from jobs.store.store import Store
from jobs.vault import SetupChanged, Vault
from jobs.worker.outside import Outside
from stopline import config, doctor_proxy, doctor_settings, program, wiring
from stopline.config import Settings
from stopline.config_files import ConfigError

_SHORTEST_SECRET = 20
_RUNS_LOOKED_AT = 100
# Read by the command line's options, and not by `config.load`.
_OPTION_VARIABLES = ("STOPLINE_DATA_DIR", "STOPLINE_HOST", "STOPLINE_URL")
_OWN_MACHINE = (
    "To Stopline, localhost is its own machine or container. If n8n runs in another, set n8n's N8N_WEBHOOK_URL "
    "(WEBHOOK_URL in older n8n) to an address that Stopline can reach."
)


def examine(
    settings: Settings, local_url: str, on_loopback: bool, callback_url: str | None, history: Iterable[Finding] = ()
) -> Iterator[tuple[str, Finding]]:
    """Each finding under its topic, as soon as it is known."""
    current = _with_stored(settings)
    setup, guard = current.setup, Outside().guard(current.setup, on_loopback)
    checks: list[tuple[str, Iterable[Finding]]] = [
        ("variables", variables(os.environ)),
        ("settings", doctor_settings.check(settings)),
        ("secrets", secrets(settings)),
        ("keys", keys(setup)),
        ("approvers", approvers(setup, setup.home)),
        ("addresses", addresses(setup.home, guard, callback_url)),
        ("proxy", doctor_proxy.check(setup, guard, _urls(setup.home, callback_url).values())),
        ("tools", tools(setup.home)),
        ("links", links(setup, local_url)),
        ("store", store(settings)),
        ("history", history),
        ("provider", providers(setup, setup.home, on_loopback)),
        *channels(setup, setup.home, on_loopback),
    ]
    for topic, findings in checks:
        yield from ((topic, finding) for finding in findings)
    for space in setup.workspaces.values():
        own = [
            approvers(setup, space),
            addresses(space, guard, None),
            tools(space),
            providers(setup, space, on_loopback),
        ]
        own += [findings for name, findings in channels(setup, space, on_loopback) if name in space.own_channels]
        yield from ((space.name, finding) for findings in own for finding in findings)


def _with_stored(settings: Settings) -> SettingsSnapshot:
    """The file alone, if the store or the secret is missing. Their own checks say so."""
    try:
        return wiring.store_of(settings, patience=0).settings.refresh()
    except (ConfigError, StoreUnavailable):
        return snapshot.build(settings, (), "", {}, Vault([settings.secret or ""]))


class _Noting(dict[str, str]):
    """An environment that notes which names were asked for, those in the configuration file included."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.asked = {"STOPLINE_CONFIG_YAML", *_OPTION_VARIABLES}

    def get(self, name: str, default: Any = None, /) -> Any:
        self.asked.add(name)
        return super().get(name, default)


def variables(environ: Mapping[str, str]) -> Iterator[Finding]:
    config.load(noting := _Noting(environ))
    known = {name.removeprefix("STOPLINE_"): name for name in noting.asked if "__" not in name}
    unread = sorted(name for name in environ if name.startswith("STOPLINE_") and name not in noting.asked)
    for name in unread:
        if close := difflib.get_close_matches(name.removeprefix("STOPLINE_"), known, n=1, cutoff=0.75):
            yield Finding("fault", f"{name} is set, and nothing reads it. Did you mean {known[close[0]]}?")
        else:
            yield Finding("warning", f"{name} is set, and nothing reads it. Check its spelling, or remove it.")
    if not unread:
        yield Finding("ok", "The configuration is valid, and every STOPLINE_ variable is read.")


def secrets(settings: Settings) -> Iterator[Finding]:
    given = {"STOPLINE_SECRET": settings.secret, "STOPLINE_API_KEY": settings.api_key}
    given |= {f"keys.{name}.secret": key.secret for name, key in settings.keys.items()}
    faults = [
        f"{name} is short enough to guess. Replace it with the output of: openssl rand -hex 32"
        for name, secret in given.items()
        if secret and len(secret) < _SHORTEST_SECRET
    ]
    for name, present in (("STOPLINE_SECRET", settings.secret), ("STOPLINE_API_KEY", settings.every_key)):
        if not present:
            serve = program.command("serve")
            faults.append(f"{name} is not set. Set it to a long random text, or let `{serve}` generate it.")
    yield from faults_or(faults, "The secret and the API keys are long enough.")


def keys(setup: Setup) -> Iterator[Finding]:
    for name, grant in setup.grants.items():
        if grant.tools is not None and grant.has("approve", "review"):
            reach = f"any request in {grant.workspace}" if grant.workspace else "any request on this server"
            yield Finding(
                "warning",
                f"keys.{name}.tools limits only what that key may start. It does not limit what it may approve or "
                f"review: that is {reach}. To keep clients apart, give each a workspace.",
            )


def approvers(setup: Setup, space: Workspace) -> Iterator[Finding]:
    named = list(space.approvers)
    named += [approver for tool in space.tools.values() for approver in tool.policy.approvers]
    faults = []
    for approver in dict.fromkeys(named):
        if setting := space.channels.missing(approver):
            faults.append(f"{approver} cannot be told anything. Set {setting}.")
        elif approver.startswith("key:"):
            name = approver.removeprefix("key:")
            key = setup.grant(space.keys.get(name, name))
            if not (key.proofs and key.has("approve") and key.workspace in ("", space.name)):
                faults.append(f"{approver} cannot decide anything. Add keys.{name}, with the scope approve.")
    if named:
        yield from faults_or(faults, "Every approver has a channel.")
    else:
        yield Finding("off", "None are set, so approvals wait in the console unless a request names its own.")


def _urls(space: Workspace, callback_url: str | None) -> dict[str, str]:
    return {
        f"tools.{name}{part}": endpoint.url
        for name, tool in space.tools.items()
        for part, endpoint in (("", tool), (".verify", tool.verify), (".undo", tool.undo))
        if endpoint and endpoint.url
    } | ({"--callback-url": callback_url} if callback_url else {})


def addresses(space: Workspace, guard: Guard, callback_url: str | None) -> Iterator[Finding]:
    """Asks the guard only: nothing is called."""
    urls, faults = _urls(space, callback_url), []
    for name, url in urls.items():
        host = urlsplit(url).hostname or ""
        try:
            confined = space.confines(".".join(name.split(".")[:2]))
            (structs.replace(guard, allow_hosts=(), loopback=False, confined=True) if confined else guard).route(host)
        except Blocked as error:
            advice = f"{_OWN_MACHINE} Otherwise: " if name == "--callback-url" and is_loopback(host) else ""
            faults.append(f"{name}: {advice}{error}")
        except ProxyFault as error:
            faults.append(f"{name}: {error}")
        except OSError:
            faults.append(f"{name}: the name {host} could not be found. Check its spelling, and this machine's DNS.")
    if urls:
        yield from faults_or(faults, f"{counted(len(urls), 'URL')} may be called.")


def tools(space: Workspace) -> Iterator[Finding]:
    for name, tool in space.tools.items():
        if tool.verify and not tool.verify.applied_when:
            yield Finding(
                "warning",
                f"tools.{name}.verify has no applied_when, so Stopline has to guess whether its answer means "
                '"found". Say what proves it, such as: applied_when: [{field: id, op: exists}]',
            )


def links(setup: Setup, local_url: str) -> Iterator[Finding]:
    base_url, settings = setup.public_url or local_url, setup.home.channels.settings
    if is_loopback(urlsplit(base_url).hostname or ""):
        sent_out = settings.email or settings.slack.webhook_url or settings.slack.bot_token
        yield Finding(
            "fault" if sent_out or settings.webhook_approvers else "warning",
            f"Approval links lead to {base_url}, which opens only on this machine. "
            "Set STOPLINE_PUBLIC_URL to the address that approvers reach Stopline at.",
        )
    proxy = Outside().guard(setup, False).proxy if setup.public_url else None
    reply = client.as_operator(Outbound("GET", f"{base_url}/healthz", timeout=10), proxy)
    if reply.body == {"status": "ok"}:
        yield Finding("ok", f"From this machine, Stopline answers at {base_url}.")
    else:
        remedy = "Check STOPLINE_PUBLIC_URL, the proxy and the web process" if setup.public_url else "Start it"
        yield Finding("fault", f"No Stopline answers at {base_url}: {reply.describe()}. {remedy}.")


def store(settings: Settings) -> Iterator[Finding]:
    try:
        opened = wiring.store_of(settings, wiring.WEB_PATIENCE)
        opened.connection.check_format()
        risks = [f"It can lose accepted runs: {risk}." for risk in opened.read.ways_to_forget()]
        yield from faults_or(risks, "It answers, keeps a log of writes and evicts nothing.")
        yield from (Finding("warning", warning) for warning in opened.read.check_room())
        if upgrade.is_upgrading(opened):
            yield Finding("warning", "Its runs are being brought up to this release. A worker does that by itself.")
        yield from _work(opened)
        yield from _callbacks(opened)
    except StoreUnavailable as error:
        yield Finding("fault", wiring.store_remedy(error))
    except (ConfigError, NewerFormat) as error:
        yield Finding("fault", str(error))


def _work(store: Store) -> Iterator[Finding]:
    if store.read.worker_alive():
        yield Finding("ok", "A worker is running.")
    else:
        remedy = f"If `serve` runs it, its log says why. Otherwise, start one with: {program.command('worker')}"
        yield Finding("fault", f"No worker is running, so accepted runs wait. {remedy}")
    for pause in store.read.controls().pauses:
        flags = [
            word
            for pair in (("--tool", pause.tool), ("--key", pause.key), ("--workspace", pause.workspace))
            if pair[1]
            for word in pair
        ]
        lift = program.command(shlex.join(["unpause", *map(str, flags)]))
        yield Finding("warning", f"A pause by {pause.by} is on. To lift it: {lift}")
    try:
        for run in store.read.page([indexes.ACTIVE], _RUNS_LOOKED_AT).runs:
            for sealed in [*run.spec.inline, *(waiter.url for waiter in run.waiters)]:
                store.setup.vault.open(sealed)
    except SetupChanged as error:
        yield Finding("fault", f"{run.id}: {error}")


def _callbacks(store: Store) -> Iterator[Finding]:
    """One finding for each host that results do not reach."""
    newest: dict[str, tuple[str, str | None]] = {}
    for run in store.read.page([indexes.UNDELIVERED], _RUNS_LOOKED_AT).runs:
        urls = {waiter.id: waiter.shown_url for waiter in run.waiters}
        for message in run.messages:
            if message.kind == "callback" and indexes.is_troubled(message):
                newest.setdefault(redact.origin(urls[message.to]), (run.id, message.error))
    for origin, (run_id, error) in newest.items():
        text = f"The result of {run_id} has not reached {origin}: {error}."
        if is_loopback(urlsplit(origin).hostname or ""):
            yield Finding("fault", f"{text} {_OWN_MACHINE}")
        else:
            yield Finding("warning", f"{text} Once that is mended: {program.command(f'runs deliver {run_id}')}")


def channels(setup: Setup, space: Workspace, on_loopback: bool) -> Iterator[tuple[str, Iterator[Finding]]]:
    def check(channel: Channel[Any]) -> Iterator[Finding]:
        yield from channel.check(Outside().wires(setup, space, channel.name, on_loopback))

    return ((channel.name, check(channel)) for channel in space.channels)


def providers(setup: Setup, space: Workspace, on_loopback: bool = False) -> Iterator[Finding]:
    outside = Outside()
    if not space.name and setup.provider.usable:
        yield _provider(outside.provider(setup, setup.provider), setup.provider, "provider")
    elif not space.name and not space.providers:
        yield Finding(
            "off", "Agent runs need a provider, or a key such as OPENAI_API_KEY. Effects and approvals work without it."
        )
    for name, given in space.providers.items():
        guard = outside.guard_of(setup, space, f"providers.{name}", on_loopback)
        yield _provider(outside.provider(setup, given, guard), given, f"providers.{name}")


def _provider(provider: Provider, given: ProviderSettings, setting: str) -> Finding:
    names = {field: f"{setting}.{field}" for field in ("api", "api_key", "base_url")}
    names["api_key"] += " or OPENAI_API_KEY" if setting == "provider" else ""
    if isinstance(listed := checking.models_of(provider, given, names), Finding):
        return listed
    origin = redact.origin(given.base_url)
    if (model := given.model) is None:
        return Finding(
            "warning", f"The key works, but each run must name its model. To spare that, set {setting}.model."
        )
    if model not in listed:
        return Finding("warning", f"The key works, but {origin} does not list '{model}'. Check {setting}.model.")
    return Finding("ok", f"{origin} takes the key of {setting}, and lists {model}.")
