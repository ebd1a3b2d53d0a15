"""The limits that a run or the file may set."""

from msgspec import structs
from pydantic import Field

from connectors.common.inputs import Duration, Input, Number
from jobs.model import Limits


class LimitFields(Input):
    max_seconds: Duration | None = Field(None, description="Working time. Waiting for people or in a pause is free.")
    max_step_seconds: Duration | None = Field(None, description="Time for one model turn.")
    max_steps: Number[int | None] = Field(None, ge=1, le=1000, description="Model turns.")
    max_tool_calls: Number[int | None] = Field(None, ge=0, le=5000)
    max_tokens: Number[int | None] = Field(None, ge=1, le=10**12, description="Input and output, over the whole run.")
    max_output_tokens: Number[int | None] = Field(None, ge=1, le=10**12, description="Output of one model turn.")
    max_cost: Number[float | None] = Field(None, gt=0, description="In the currency of the server's provider.prices.")

    def limits(self, defaults: Limits | None = None) -> Limits:
        given = self.model_dump(include=set(LimitFields.model_fields), exclude_none=True)
        return structs.replace(defaults or Limits(), **given)
