"""The state of the managed task."""

from webapp.accounts.permissions import Actor
from webapp.api.intake import Query
from webapp.api.operations import Operation
from webapp.api.shapes import Task
from webapp.jobs.status import task_status


@Operation("GET", "/task", ("task",), Task)
def get_task(_actor: Actor, _query: Query) -> Task:
    """Read the task's state, its last and next run, and how much mail waits."""
    return Task.model_validate(task_status())
