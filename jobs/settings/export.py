"""The stored layer as a stopline.yaml, with a variable in the place of each secret."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from approval.display import Path
from connectors.common.jsontext import Json
from connectors.common.numbers import Spelled
from connectors.common.redact import MASK
from jobs.settings import masking
from jobs.settings.entries import Address, Entry, plain

_HEADING = "# Settings from Stopline's console and API. Each ${NAME} stands for a secret: set that variable.\n"


class _Dumper(yaml.SafeDumper):
    pass


def _as_spelled(dumper: _Dumper, number: Spelled) -> yaml.ScalarNode:
    tag = dumper.resolve(yaml.ScalarNode, number.text, (True, False))
    return dumper.represent_scalar(tag, number.text)


_Dumper.add_representer(Spelled, _as_spelled)


def as_yaml(stored: Mapping[Address, Entry]) -> str:
    document: Json = {}
    for address, entry in sorted(stored.items(), key=lambda pair: pair[0]):
        if entry.fault or address.section == "pins":
            continue
        workspace, section, name = address
        value = _without_secrets(address, plain(entry.value))
        if section == "keys":
            value.pop("secret_hash")
            value["secret"] = _variable(address, "secret")
        within = document.setdefault("workspaces", {}).setdefault(workspace, {}) if workspace else document
        if section == "workspaces":
            within |= value
        elif name:
            within.setdefault(section, {})[name] = value
        else:
            within[section] = value
    return _HEADING + yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _without_secrets(address: Address, value: Any) -> Any:
    def written(place: Path, leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        hidden = MASK in leaf and place[0] not in masking.PROSE
        return _variable(address, *place) if hidden else leaf.replace("${", "$${")

    return masking.replaced(masking.masked(value), written)


def _variable(address: Address, *place: str | int) -> str:
    words = [address.workspace, address.name or address.section, *(str(step) for step in place if step != "headers")]
    return "${" + re.sub(r"[^A-Z0-9]+", "_", "_".join(filter(None, words)).upper()) + "}"
