"""Stands in for the pool of workers, and runs the real tasks in the order that they require."""

from speechbuild import graph


class InlinePool:
    def __init__(self, *_):
        self._was_locked = graph.host.locked

    def __enter__(self):
        graph.host.locked = True
        return self

    def __exit__(self, *_):
        graph.host.locked = self._was_locked

    def run_stage(self, roots, _pending=None):
        for task in roots:
            if not task.complete():
                self.run_stage(task.requires())
                task.run()
