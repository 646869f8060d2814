"""The state of the managed task."""

from webapp.accounts.permissions import Actor
from webapp.api.operations import blueprint, operation
from webapp.api.shapes import Task
from webapp.jobs.status import task_status


@blueprint.get("/task")
@operation(Task, "task")
def get_task(_actor: Actor) -> Task:
    """Read the task's state, its last and next run, and how much mail waits."""
    return Task.model_validate(task_status())
