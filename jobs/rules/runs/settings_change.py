"""A run that was waiting while the settings changed."""

from contextlib import suppress

from jobs.model import Run
from jobs.rules import ledger
from jobs.rules.effects import admit, ask, policy_changes
from jobs.rules.runs.settle import settle
from jobs.rules.world import World
from jobs.vault import SetupChanged


def follow(run_id: str, world: World) -> None:
    """Its approvals follow the policy and the channels now. The rest is judged at the gate."""
    if run := world.find(run_id):
        for effect in run.having(*ledger.UNSENT):
            with suppress(SetupChanged):
                policy_changes.follow(run, effect, world)
            ask.invite_untold(run, effect, world)
        if run.status == "scheduled":
            _look_again(run, world)
        if run.status == "paused":  # its tool may have moved to a host that is not
            settle(run, world)


def _look_again(run: Run, world: World) -> None:
    """If it has to be asked about again, people hear that now, and not when it should have gone."""
    with suppress(SetupChanged):
        for effect in run.having("ready"):
            admit.vetted(run, effect, world)
    if run.spec.together and not run.spec.batch:
        run.gathered = False
