"""The base of each part's settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Settings that are checked when made. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
