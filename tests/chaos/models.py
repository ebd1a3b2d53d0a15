"""A model behind each API. It looks something up, makes the case's writes, and is then done or meets a safety stop.

It goes by the transcript alone, so a step that is made again gets the same answer.
"""

import json
import re

from stopline.demo import provider as responses
from stopline.demo.loopback import Answered
from tests.chaos.cases import BLOCKED
from tests.providers.stand_ins import STAND_INS
from tests.providers.stand_ins.base import Turn


def next_turn(trial, case, results):
    trial.arrived(case.key, "step")
    left = [("lookup", {"act": case.key}), *case.writes()][results:]
    if left or not case.safety_stop:
        return Turn("" if left else "Done.", left if case.parallel else left[:1])
    trial.history.safety_stops.add(case.key)
    tool, arguments = case.writes()[0]
    return Turn("Here is how", [(tool, arguments | {"act": f"{case.key}.{BLOCKED}"})], ending="safety")


class Responses(responses.StandInProvider):
    def __init__(self, trial):
        self._trial = trial
        super().__init__(self._next_turn)
        self.settings = {"base_url": f"{self.url}/v1", "api_key": responses.API_KEY, "model": "stand-in"}

    def retrieve(self, made):
        self._trial.arrived(self._case(made.request).key, "poll")
        return super().retrieve(made)

    def _case(self, request):
        return self._trial.cases[request["input"][0]["content"]]

    def _next_turn(self, request):
        results = sum(item.get("type") == "function_call" for item in request["input"])
        turn = next_turn(self._trial, self._case(request), results)
        made = responses.failed("misalignment_policy_violation") if turn.ending == "safety" else responses.Turn()
        made.output = [responses.call(tool, **sent) for tool, sent in turn.calls] or [responses.say(turn.text)]
        return made


def other(api, trial):
    class Model(STAND_INS[api]):
        def _take_turn(self, body, connection):
            case = trial.cases[re.search(r"case\d+", json.dumps(body))[0]]
            return Answered(200, self.shown(next_turn(trial, case, len(self.results(body))), body))

    return Model()
