"""Reads stopline.yaml as people write it, and says on which line it is wrong.

Punctuation never empties or cuts a value in silence. Where it can only be text, it is read as text; where YAML would
drop something that may have been meant, the file is refused.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from connectors.common import jsontext, numbers
from connectors.common.inputs import PLAIN_NUMBER, is_grouped
from stopline.config_files import ConfigError, Unclear, Variables, check_comment, check_quotes, check_url

# Aliases can make a small file stand for a huge one.
_MOST_VALUES = 100_000
_ONLY_TEXT = re.compile(
    r"""
      \$\{\w+(:-[^\s}'"\\]*)?\}  # ${NAME}
    | \{\{\ *[\w.-]+\ *\}\}      # {{name}}
    | [>!]= | >(?=\ *[,}])       # operators
    | \*(?![\w-])                # *@client.example
    | (?<=[\w/}])\?              # a URL's query, between { and }
    """,
    re.VERBOSE,
)

# The kinds of setting, by dotted path.
_TOOL = r"tools\.[^.]+\.(undo\.|verify\.)?"
_BODY = rf"{_TOOL}body(\..*)?"
_SCHEMA = rf"{_TOOL}(parameters|returns)(\..*)?"
_CONDITION = rf"{_TOOL}(approval\.when|applied_when|failed_when)(\.\d+)?"
_LOGIN = r"email\.(user|password)"
_SECRET = r"(keys\.[^.]+\.)?(secret|old_secrets(\.\d+)?)|(providers\.[^.]+\.)?api_key|jwt_secret"
_FREE_TEXT = (
    rf"{_BODY}|{_TOOL}(description|dedupe_key|headers\..*)|{_CONDITION}\.value(\.\d+)?|{_LOGIN}|{_SECRET}"
    rf"|{_SCHEMA}\.(description|title|pattern|const|default|enum\.\d+|examples\.\d+)"
)
_NAMES = r"(.*\.)?approvers(\..*)?|keys\.[^.]+\.tools"
URL_SETTING = (
    rf"({_TOOL}|email\.|redis\.|history\.|slack\.\w+_|provider(s\.[^.]+)?\.base_|proxy_)url|webhook_approvers\..+"
)


class _Loader(yaml.SafeLoader):
    """The scanner decides by what it peeks at, and copies from the real text. So it is shown no punctuation where
    that can only be text."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._shown = _ONLY_TEXT.sub(lambda found: "$" * len(found[0]), text) + "\0"

    def peek(self, index: int = 0) -> str:
        return self._shown[self.index + index]


@dataclass
class Document:
    """YAML without its surprises: `no` and `12:30` stay text, and a key cannot be set twice."""

    name: str
    variables: Variables
    lines: dict[str, int] = field(default_factory=dict)  # by dotted path
    _text: str = ""
    _values: int = 0

    def parse(self, text: str) -> dict[str, Any]:
        self._text = text
        try:
            root = yaml.compose(text, _Loader)
            value = None if root is None else self._value(root, "", 0)
        except yaml.MarkedYAMLError as error:
            raise self._invalid(error) from None
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
            raise ConfigError(
                f"{self.name}: this is not valid YAML. It holds control characters, or is nested too deep."
            ) from None
        if not isinstance(value, dict | None):
            raise ConfigError(f"{self.name}, line 1: write settings as `name: value`, with a space after the colon.")
        return value or {}

    def where(self, path: str) -> str:
        while path and path not in self.lines:
            path = path.rpartition(".")[0]
        return f"{self.name}, line {self.lines[path]}" if path else self.name

    def _value(self, node: yaml.Node, path: str, depth: int) -> Any:
        self.lines.setdefault(path, node.start_mark.line + 1)
        self._values += 1
        if depth > jsontext.MAX_DEPTH or self._values > _MOST_VALUES:
            raise self._error(node, path, "this is nested too deep, or refers to itself.")
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, f"{path}.{position}", depth + 1) for position, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth)
        try:
            return self._scalar(node, path.replace(".<<", ""))
        except Unclear as error:
            raise self._error(node, path, str(error)) from None

    def _mapping(self, node: yaml.MappingNode, path: str, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, path, 'put quotes around a value that starts with {{, as in "{{order_id}}".')
            if node.flow_style and not re.compile(r"\s*:").match(self._text, key.end_mark.index):
                remedy = (
                    "between { and }, a comma ends a value, and each part must be `name: value`. "
                    "Put quotes around text that holds a comma, and write numbers without one, as in 1000 or 49.90."
                )
                raise self._error(key, path, remedy)
            inner = f"{path}.{key.value}".lstrip(".")
            if key.value in own:
                raise self._error(
                    key, inner, f"this is already set on line {self.lines[inner]}. Remove one of the two."
                )
            self.lines[inner] = key.start_mark.line + 1
            value = self._value(item, inner, depth + 1)
            if key.value == "<<" and isinstance(value, dict):
                merged |= value
            else:
                own[key.value] = value
        return merged | own

    def _scalar(self, node: Any, path: str) -> Any:
        text: str = node.value
        written = self._text[node.start_mark.index : node.end_mark.index]
        if node.style == ">" and not text and _is(rf"{_CONDITION}\.op", path):
            return ">"
        self._check_nothing_is_dropped(node, written, path)
        if node.style is None and "!!str" not in written and not (text and _is(_LOGIN, path)):
            check_quotes(text)
            if not isinstance(typed := _typed(text, path), str):
                return typed
        filled = self.variables.fill(text, url=_is(URL_SETTING, path))
        if _is(URL_SETTING, path):
            check_url(filled)
        if text and not filled and _is(rf"{_CONDITION}\.value", path):
            raise Unclear("its variable is empty, so there is nothing to compare with. Set the variable.")
        return filled

    def _check_nothing_is_dropped(self, node: Any, written: str, path: str) -> None:
        text: str = node.value
        free_text = _is(_FREE_TEXT, path)
        anchor = re.match(r"&([\w-]+)", written)
        if (
            re.match(r"(&\S+\s+)?!(?!=|!(str|int|float|bool|null)\s)", written)
            or (anchor and f"*{anchor[1]}" not in self._text and (not text or (free_text and not node.style)))
            or (node.style in ("|", ">") and not text and not path.endswith(".description"))
        ):
            raise Unclear("YAML drops a first word that starts with !, &, | or >. Put quotes around the value.")
        if node.style is None:
            rest = self._text[node.end_mark.index : node.end_mark.index + 200].partition("\n")[0]
            open_ended = (not text and _is(_NAMES, path)) or ("{{" in rest and _is(URL_SETTING, path))
            check_comment(text, rest, free_text=free_text or open_ended)

    def _invalid(self, error: yaml.MarkedYAMLError) -> ConfigError:
        mark = error.problem_mark
        where = f"{self.name}, line {mark.line + 1}" if mark else self.name
        # What the parser quotes may be part of a password.
        problem = re.sub(r"""(alias|handle|character|but found) ('.*?'|".*?")""", r"\1 …", error.problem or "")
        advice = (
            "Indent with spaces, not tabs, and put 'single quotes' around a value that starts with punctuation "
            "or holds {, }, \\, ': ' or ' #'."
        )
        if "\xa0" in self._text or "```" in self._text:
            advice = "Text pasted from a web page can bring ``` lines and no-break spaces: remove or retype them."
        return ConfigError(f"{where}: this is not valid YAML ({problem}). {advice}")

    def _error(self, node: yaml.Node, path: str, remedy: str) -> ConfigError:
        return ConfigError(f"{self.name}, line {node.start_mark.line + 1}: {path or 'the file'}: {remedy}")


def _is(kind: str, path: str) -> bool:
    return bool(re.fullmatch(rf"(workspaces\.[^.]+\.)?(?:{kind})", path))


def _typed(text: str, path: str) -> Any:
    """What a value without quotes stands for. Outside JSON, a decimal keeps its digits for its setting to read."""
    if text == "null" and _is(rf"{_SCHEMA}\.type(\.\d+)?", path):
        return text
    if text.lower() in ("true", "false") and _is(rf"{_TOOL}headers\..*", path):
        return text
    if text.lower() in ("", "~", "null", "true", "false"):
        return {"true": True, "false": False}.get(text.lower())
    if is_grouped(text) and _is(rf"{_SCHEMA}\.(exclusiveM|m)(in|ax)\w+", path):
        raise Unclear(f"{PLAIN_NUMBER}.")
    if not (number := re.fullmatch(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?", text)):
        return text
    if number[2]:
        return numbers.read(text) if _is(f"{_BODY}|{_SCHEMA}", path) else text
    return int(text)
