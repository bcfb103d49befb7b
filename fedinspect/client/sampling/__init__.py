"""Smart active sampling: which parts go to the lab. One policy for all tasks, with no I/O."""

from fedinspect.client.sampling.budget import Policy
from fedinspect.client.sampling.escapes import EscapeRate, escape_rate
from fedinspect.client.sampling.sampler import Choice, LabResult, Sampler, Why

__all__ = ["Choice", "EscapeRate", "LabResult", "Policy", "Sampler", "Why", "escape_rate"]
