from queueworker.plugins import Check, Step


class KernelIsNot(Check):
    wanted_version: str  # `wantedVersion` in the file

    def check(self, step: Step) -> bool:
        return step.node["status"]["nodeInfo"].get("kernelVersion") != self.wanted_version
