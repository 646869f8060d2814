"""The templates that there are to edit: one for each kind, audience and language."""

from typing import NamedTuple

from webapp.mail.templates.defaults import LANGUAGES
from webapp.outbox.kinds import KINDS, Kind

_AUDIENCES = {"client": "to the client", "staff": "to staff"}


class Slot(NamedTuple):
    kind: Kind
    audience: str | None
    language: str

    @property
    def name(self) -> str:
        return self.kind.template_name(self.audience)

    @property
    def key(self) -> str:
        return f"{self.name}/{self.language}"

    @property
    def family(self) -> str:
        return self.kind.name.partition(".")[0]

    @property
    def label(self) -> str:
        whom = self.audience and _AUDIENCES.get(self.audience, self.audience)
        return f"{self.kind.label}, {whom}" if whom else self.kind.label

    @property
    def variables(self) -> dict[str, str]:
        return self.kind.variables_for(self.audience)


def slots(language: str) -> list[Slot]:
    """A kind with no template of its own, such as the BCC copy, declares no audience."""
    return [Slot(kind, audience, language) for kind in KINDS.values() for audience in kind.variables]


def find(name: str, language: str) -> Slot | None:
    return next((slot for slot in slots(language) if slot.name == name and language in LANGUAGES), None)
