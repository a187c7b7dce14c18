"""A component in a folder. A step waits while hold-STEP exists there, and fails while fail-STEP does."""

SCRIPT = """cd {}
[ "$1" = version ] && exec cat version
step=$1-${{2:-$(cat version)}}
echo "$step" >>steps
while [ -e "hold-$step" ]; do sleep 0.05; done
[ ! -e "fail-$step" ] || {{ echo "no space left"; exit 3; }}
[ "$1" != apply ] || echo "$2" >version
"""
GOOD_STEPS = ["prepare-v2", "apply-v2", "verify-v2"]
BAD_STEPS = [*GOOD_STEPS, "apply-v1", "verify-v1"]


class Runtime:
    def __init__(self, folder):
        folder.mkdir()
        (folder / "version").write_text("v1")
        (folder / "steps").touch()
        self.folder, self.script = folder, SCRIPT.format(folder)
        self.flag = f"--component=runtime={self.script}"

    def steps(self):
        return (self.folder / "steps").read_text().split()

    def changes(self):
        """A verification only looks, so the next agent may repeat it."""
        return [step for step in self.steps() if "verify" not in step]

    def version(self):
        return (self.folder / "version").read_text().strip()
