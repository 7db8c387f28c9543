"""What an operator may choose about the blend. How it learns needs no tuning."""

from typing import Any

from pydantic import Field, field_validator

from tidemix.section import Section


class BlendSettings(Section):
    """The blend of scores, and its snapshots."""

    publish_seconds: float = Field(5.0, gt=0)
    """On Kafka, every learned record is in a snapshot within this many seconds."""

    publish_records: int = Field(1000, gt=0)
    """On files, the number of accepted records between snapshots."""

    shadow: tuple[str, ...] = ()
    """Models that are measured but given no weight: a list, or names separated by commas."""

    guard: bool = True
    """Keep the last good weights while the labels are wrong for all models together."""

    @field_validator("shadow", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value
