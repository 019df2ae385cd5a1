"""The things that can happen to a subscription. Each function times how soon one takes effect."""

from . import commands, commits, restarts, silence, standbys
from .event import EVENTS

__all__ = ["EVENTS", "commands", "commits", "restarts", "silence", "standbys"]
