"""Settings and numbers that refuse what a careless file might hold."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# Strict, so that neither `true` nor "2" passes for a number.
Count = Annotated[int, Field(ge=1, strict=True)]
Natural = Annotated[int, Field(ge=0, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]
NonNegative = Annotated[float, Field(ge=0, strict=True)]


class Checked(BaseModel):
    """Settings that refuse unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)
