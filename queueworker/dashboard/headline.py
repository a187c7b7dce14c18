"""The one sentence on top of every page."""

from typing import Literal, NamedTuple

from queueworker.contract import View
from queueworker.engine.process.context import Context
from queueworker.kube.objects import Obj


class Headline(NamedTuple):
    mood: Literal["well", "paused", "trouble"]
    text: str
    remedy: str = ""


def headline(context: Context, view: View, status: Obj) -> Headline:
    reporters = (each for each in context.catalog.fleet_reporters if each.sync.enabled)
    gists = [gist for each in reporters if (gist := each.gist(view))]
    if troubles := status["problems"] or [gist.text for gist in gists if gist.tone == "bad"]:
        cause, _, remedy = troubles[0].partition("; ")
        return Headline("trouble", cause, remedy)
    if paused := [
        view.pauses.all[each["scope"]] for each in status["pauses"] if each["scope"] in view.pauses.all
    ]:
        return Headline("paused", str(paused[0]), f"`{paused[0].command_to_resume}` lifts that")
    words = "this is a dry run, so nothing is written" if status["dryRun"] else "all is well"
    text, _, outlook = ", ".join(gist.text for gist in gists).partition("; ")
    return Headline("well", f"{words}: {text}".removesuffix(": "), outlook)
