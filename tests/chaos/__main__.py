"""The command behind `make chaos`. It exits with 1 on any violation, and then keeps the logs and the store."""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from jobs.rules.effects.outcomes import LOST
from tests.chaos import boundaries, checker, failover
from tests.chaos.cases import ROUGH
from tests.chaos.faults import Storm
from tests.chaos.trial import Trial

_GENTLE_SHARE = 0.05  # these come first


def main(arguments=None):
    parser = argparse.ArgumentParser("make chaos ARGS=", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--seed", type=int, default=1, help="fixes the cases and the order of the faults")
    add("--runs", type=int, default=50_000, help="cases under random faults; each starts a run or two")
    add("--faults", type=int, default=1500, help="random faults")
    add("--boundaries", choices=boundaries.CHOICES, default="all", help="where to kill, one by one, beforehand")
    add("--outage", type=float, default=30, help="seconds for which the store stays away")
    add("--graceful", action="store_true", help="only the faults after which no run may end unknown")
    add("--failover", type=int, default=300, help="cases around a Sentinel failover, afterwards")
    add("--break-gate", action="store_true", help="break the workers' gate on purpose, to see the checker fail")
    options = parser.parse_args(arguments)

    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="stopline-chaos-"))
    print(f"Seed {options.seed}. The logs and the store are in {folder}, and stay there if this fails.", flush=True)
    with closing(Trial(folder, broken_gate=options.break_gate)) as trial:
        storm, hit = Storm(trial, random.Random(options.seed), options.outage), 0
        try:
            hit = boundaries.kill_at_each(trial, "none" if options.graceful else options.boundaries)
            gentle = 1 if options.graceful else _GENTLE_SHARE
            runs, faults = int(options.runs * gentle), int(options.faults * gentle)
            storm.run(runs, faults, graceful=True)
            trial.run_out()
            storm.run(options.runs - runs, options.faults - faults, graceful=False)
        except AssertionError as error:
            trial.history.errors.append(f"the trial was cut short: {error}")
        history = trial.finish()
        server = trial.cluster.store.client.info("server")
    violations = checker.check(history)

    name = "valkey" if "valkey_version" in server else "redis"
    rows = {"Store": f"{name.capitalize()} {server[f'{name}_version']}"} | _figures(trial, storm, hit)
    if options.failover:
        (folder / "failover").mkdir()
        with closing(Trial(folder / "failover", cluster=failover.Replicated)) as trial:
            history, lost = failover.fail_over(trial, random.Random(options.seed), options.failover)
        violations |= {f"{rule}, after a failover": found for rule, found in checker.check(history).items()}
        rows |= {"Runs around a failover": len(history.runs), "  events that it lost": _tally(lost)}
    rows |= {"Time": f"{time.monotonic() - began:.0f} s", "Violations": sum(map(len, violations.values()))}
    for label, figure in rows.items():
        print(f"{label:<38}{figure}")
    for rule, found in violations.items():
        print(f"\n{rule}: {len(found)}", *found[:5], sep="\n  ")
    if not violations:
        shutil.rmtree(folder)
    return 1 if violations else 0


def _figures(trial, storm, hit):
    history, doubtful = trial.history, trial.history.doubtful_runs()
    faults = Counter({"kill -9 at a commit or send": hit}) + storm.done
    waits = [
        resumed - died
        for died, resumed in trial.cluster.resumed
        if not any(began < resumed and died < ended for began, ended in storm.store_trouble)
    ]
    return {
        "Runs": _tally(Counter(run["status"] for run in history.runs.values())),
        "Faults": faults.total(),
        **{f"  {kind}": count for kind, count in faults.most_common()},
        "Bad answers from receivers": _tally(trial.rough.misbehaved),
        "Store replies lost": sum(process.relay.lost for process in trial.cluster.processes if process.relay),
        "Stops acknowledged": _tally(Counter(cancels=len(history.cancels), pauses=len(history.pauses))),
        "Deliveries": _tally(Counter(writes=len(history.arrivals), callbacks=len(history.callbacks))),
        "Among the cases": _tally(Counter(name for case in trial.cases.values() for name in _features(case))),
        "Runs that ended unknown": _tally(Counter(map(_cause_of_doubt, doubtful))),
        "Worker's death to its work resuming": _spread(waits),
    }


def _cause_of_doubt(run):
    if run["kind"] == "action":
        return "claimed and not reported"
    if any(effect["tool"] in ROUGH for effect in run["effects"]):
        return "at a receiver that misbehaves"
    details = [effect["detail"] or "" for effect in run["effects"] if effect["state"] == "unknown"]
    if any(LOST.detail in detail for detail in details):
        return "whose worker stopped in a send"
    return f"because {details[0][:70]}" if details else "settled by a late answer"


def _features(case):
    found = {
        "safety stops": case.safety_stop,
        "silent claims": not case.reports,
        "batches": case.batch,
        "with send_at": case.send_in,
        "with totals": case.apart,
        "changes of settings": case.changes_settings,
        "from MCP": case.over_mcp,
        "to MCP": "relay" in case.tools,
        "in two workspaces": len(case.workspaces) > 1,
    }
    return [name for name, has in found.items() if has]


def _tally(counts):
    return f"{counts.total()} ({', '.join(f'{count} {name}' for name, count in counts.most_common()) or 'none'})"


def _spread(waits):
    if not waits:
        return "not measured"
    return (
        f"median {statistics.median(waits):.1f} s, longest {max(waits):.1f} s; "
        f"{sum(wait <= 5 for wait in waits)} of {len(waits)} leases within 5 s (store faults aside)"
    )


if __name__ == "__main__":
    sys.exit(main())
