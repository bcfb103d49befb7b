"""The answers of the REST interface, for its OpenAPI document."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from fedinspect.client.sampling import Why
from fedinspect.shared_models.inspection import Verdict


class StoredVerdict(BaseModel):
    """The task adds its own fields, such as `detections`."""

    model_config = ConfigDict(extra="allow")

    id: int
    time: str = Field(json_schema_extra={"format": "date-time"})
    station: str
    part_id: str
    verdict: Verdict
    score: float | None = Field(description="Higher is more likely defective")
    reason: str
    release: str | None
    threshold: float | None
    input_sha256: str
    via: str
    lab: Why | None = Field(description="Why the part should go to the lab, if it should")
    label: str | None


class Change(BaseModel):
    id: int
    part_id: str
    was: Verdict
    would_be: Verdict
    reason: str
    label: str | None


class Trial(BaseModel):
    parts: int
    changes: list[Change]
    failure: str | None


class StationStatus(BaseModel):
    name: str
    release: str | None
    swapping: bool
    previous: str | None
    candidate: str | None
    trial: Trial | None
    held: str | None = Field(description="Why the candidate is not taken up automatically")
    lab_queue: int
    escapes: dict[str, float] | None = Field(description="Defects among passed parts: rate, low, high, parts")
    settings: dict[str, Any]


class Refusal(BaseModel):
    detail: str


_FILE = {"type": "string", "format": "binary"}
PART_BODY = {
    "requestBody": {
        "required": True,
        "description": "An image file, or for a process model a JSON object of parameters",
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "application/json": {"schema": {"type": "object"}},
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
        },
    }
}
