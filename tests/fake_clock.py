"""A machine on which only the work that a test puts a price on takes any time."""

from collections import deque

from zoo.families.mixture import gate_fitting
from zoo.families.mixture.model import MixtureModel
from zoo.families.mixture.reader import Reader
from zoo.machine import timing
from zoo.training.costs import guessed_rate


class FakeClock:
    """It stands in for the module `time`. `load(now)` is the slowdown at that time."""

    def __init__(self, monkeypatch, load=lambda now: 1):
        self.now, self.used, self.load, self._monkeypatch = 0.0, 0.0, load, monkeypatch
        guessed_rate()  # which is kept, and needs a clock that runs by itself
        monkeypatch.setattr(timing, "time", self)
        monkeypatch.setattr(timing, "_probes", deque())

    def work(self, seconds):
        self.used += seconds
        self.now += seconds * self.load(self.now)

    def charge(self, owner, name, price):
        """Each call takes the processor seconds that `price` gives for its arguments."""
        real = getattr(owner, name)

        def priced(*arguments, **options):
            self.work(price(*arguments, **options))
            return real(*arguments, **options)

        self._monkeypatch.setattr(owner, name, priced)

    def charge_for_mixing(self, a_token, a_step):
        self.charge(Reader, "read", lambda reader, tokens, state: a_token * tokens.size)
        # As on a real text, scoring all of it is slower than reading its start.
        self.charge(MixtureModel, "nats", lambda model, tokens, *_: 0.2 * a_token * tokens.size)
        self.charge(gate_fitting, "gradient", lambda *_: a_step)

    def time(self):
        return self.now

    monotonic = time

    def perf_counter(self):
        self.work(0.0001)  # or a probe would spin for ever
        return self.now

    def process_time(self):
        return self.used

    thread_time = process_time
