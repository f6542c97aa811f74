"""A job that saves, restarts and changes its ranks at random stays on the one run."""

import json

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

from .strategies import runs
from .test_shard_laws import ranks, real, world_sizes


class Job(RuleBasedStateMachine):
    @initialize(run=runs())
    def launch(self, run):
        self.run = run
        self.expected = [real(step) for step in run if step.indices]
        self.saved = "null", []
        self.restart(1, "fill")

    @rule(world_size=world_sizes, idle=st.sampled_from(["skip", "fill"]))
    def restart(self, world_size, idle):
        checkpoint, trained = self.saved
        self.trained, self.last = list(trained), []
        self.ranks = [
            list(r.resume(json.loads(checkpoint)).value)
            for r in ranks(self.run, world_size, idle)
        ]

    @precondition(lambda self: any(self.ranks))
    @rule()
    def step(self):
        number = min(steps[0].number for steps in self.ranks if steps)
        self.last = [
            steps.pop(0) for steps in self.ranks if steps and steps[0].number == number
        ]
        batch = [sample for step in self.last if step.weight for sample in step.batch]
        self.trained += [batch] if batch else []

    @precondition(lambda self: self.last)
    @rule(data=st.data())
    def save(self, data):
        self.saved = (
            json.dumps(data.draw(st.sampled_from(self.last)).checkpoint()),
            list(self.trained),
        )

    @invariant()
    def follows_the_uninterrupted_run(self):
        assert (
            self.trained
            == self.expected[: len(self.trained) if any(self.ranks) else None]
        )


TestJob = Job.TestCase
TestJob.settings = settings(stateful_step_count=30)
