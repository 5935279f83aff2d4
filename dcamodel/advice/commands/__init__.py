"""A change in the words of the user's own software."""

from dcamodel.advice.commands.changes import check, commands, settings, undo

__all__ = ["check", "commands", "settings", "undo"]
