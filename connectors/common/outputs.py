"""The base of every object that the API answers with."""

from functools import partial
from operator import is_
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field


class Output(BaseModel):
    model_config = ConfigDict(defer_build=True)


# Left out of the answer unless it has a value, so that those who use no such thing never see its name.
IfAny = Annotated[str | None, Field(exclude_if=partial(is_, None))]
