"""The base of what Stopline makes itself, and stores or answers with. What comes from outside is in inputs.py."""

from typing import Any, dataclass_transform

import msgspec


class _ByKeyword(msgspec.StructMeta):
    """msgspec's own `kw_only` is not inherited."""

    def __new__(cls, *parts: Any, **options: Any) -> Any:
        return super().__new__(cls, *parts, kw_only=True, **options)


@dataclass_transform(kw_only_default=True, field_specifiers=(msgspec.field,))
class Plain(msgspec.Struct, metaclass=_ByKeyword, omit_defaults=True):
    """Its JSON leaves out each field that has its default. Making one checks nothing and copies nothing."""
