"""A `Scene` with a history, and the real copier in the test's hands."""

import secrets
import time
from dataclasses import replace
from functools import partial

import sqlalchemy as sql

from jobs.history import tables
from jobs.history.copier import Copier
from jobs.history.history import History
from jobs.history.keeping import Keeper
from jobs.history.query import Query
from jobs.model import Limits, Spec, Target
from jobs.rules.runs import review, start
from jobs.settings.model import FileSettings
from tests.engine.scene import ASKER, OK, Scene


class Desk(Scene):
    def __init__(self, server, url):
        super().__init__(server, refund={}, mail={}, pay={"approval": "always"})
        self.now = time.time()  # the audit stream goes by the store's own clock
        self.url, self.history = url, History(url)
        self.copier = Copier(self.store, self.history, rest=0)
        self.store.copied_to = self.history.name

    def keep(self, retention, keep=None):
        file = FileSettings(retention=retention, history={"keep": keep})
        self.store.settings.current = replace(self.store.settings.current, file=file)

    def begin(self, arguments=None, tool="refund", **spec):
        self.now += 0.001
        spec = Spec(**{"kind": "effects", "key_name": "k", "idempotency_key": secrets.token_hex(8)} | spec)
        planned = [start.Planned(Target(tool=tool), arguments or {})]
        return self.store.change(partial(start.accept, start.Start(spec, Limits(), planned, None)))[0].id

    def send(self, arguments=None, reply=OK, **spec):
        run_id = self.begin(arguments, **spec)
        self.go(reply)
        return run_id

    def over(self, arguments=None, **spec):
        """A run that has ended, with no request made."""
        return self.review(self.begin(arguments, tool="pay", **spec), review.cancel, ASKER)

    def copy(self):
        while self.copier.copy():
            pass

    def purge(self):
        keeper = Keeper(self.store, self.history)
        while keeper.purge():
            pass
        assert self.history.database.scrub()

    def find(self, words=None, **filters):
        return self.history.ask(lambda view: view.find(Query(words, **filters), 200)).run_ids

    def rows(self, name):
        table = getattr(tables, name)
        query = sql.select(table).order_by(*table.primary_key)
        return self.history.ask(lambda view: [row._asdict() for row in view.connection.execute(query)])

    def close(self):
        self.history.database.close()
        super().close()
