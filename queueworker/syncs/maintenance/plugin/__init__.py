"""What checks, triggers and notifiers are made of, the built-in ones and those of other packages alike."""

from .kinds import Budget, Check, Message, Notifier, Plugin, Step, Trigger, Usage, Verdict, ask
