"""Every key that Stopline keeps. The scripts in scripts.lua build the same names."""

FORMAT = "stopline:format"
UPGRADING = "stopline:upgrading"  # the format before, until every run and index has been brought up to date
CONTROLS = "stopline:controls"  # hash: version, json
SETTINGS = "stopline:settings"  # hash: version, and the revision of each stored setting by its address
SETTING_VALUES = "stopline:setting-values"  # hash: each stored setting by its address
PROCESSES = "stopline:processes"  # hash: what each process last said of its file
DUE = "stopline:due"  # "<run id> <lane>" by when it next needs a worker, or by when its lease ends
LINES = "stopline:lines"  # each rate's line by when its head is next called; each host's line at infinity
ASKED_UNDER = (
    "stopline:asked-under"  # set: by workspace, the digests of the settings under which waiting runs were last written
)
CLOSED = "stopline:closed"  # run ids by when retention starts to count
AUDIT = "stopline:audit"  # stream: pointers into the runs' event lists, and events that belong to no run
COPIED = "stopline:copied"  # how far the audit has been copied into the history
COUNTERS = "stopline:counters"
WORKER_ALIVE = "stopline:worker-alive"
QUEUE_NAME = "stopline"
QUEUE = f"rq:queue:{QUEUE_NAME}"


def run(run_id: str) -> str:
    return f"stopline:run:{run_id}"


def events(run_id: str) -> str:
    return f"stopline:events:{run_id}"


def index(label: str) -> str:
    """Run ids, all with score 0: they sort by age."""
    return f"stopline:index:{label}"


def record(name: str) -> str:
    return f"stopline:record:{name}"


def tally(name: str) -> str:
    return f"stopline:tally:{name}"


def line(name: str) -> str:
    """Lanes of runs in the order of their turns: at a host, at a rate limit, or in the `backlog`."""
    return f"stopline:line:{name}"


def hold(run_id: str) -> str:
    """While it is set, workers leave the run as it is."""
    return f"stopline:hold:{run_id}"


def lease_field(lane: str) -> str:
    return f"lease:{lane}"


def presence(worker: str) -> str:
    """A channel, on which nothing is ever said."""
    return f"stopline:worker:{worker}"
