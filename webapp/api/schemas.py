"""JSON Schemas, made from the models that check records and queries and that shape answers."""

from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from webapp.api.intake import Query
from webapp.records.base import TYPES, Record
from webapp.records.site import SettingsRecord
from webapp.settings import Settings

Schema = dict[str, Any]
_REF = "#/components/schemas/{model}"
_BOUNDS = {"ge": "minimum", "le": "maximum"}  # Pydantic keeps its own name for a bound that follows a validator.


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def bytes_schema(self, schema: Any) -> Schema:
        return {"type": "string", "contentEncoding": "base64"}

    def time_schema(self, schema: Any) -> Schema:
        """The format `time` would demand an offset, which a time on the wall clock must not have."""
        return {"type": "string", "pattern": r"^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$"}


def ref(model: type) -> Schema:
    return {"$ref": _REF.format(model=model.__name__)}


def any_record() -> Schema:
    mapping = {name: ref(record)["$ref"] for name, record in sorted(TYPES.items())}
    choices = [{"$ref": target} for target in mapping.values()]
    return {"oneOf": choices, "discriminator": {"propertyName": "type", "mapping": mapping}}


def components(answers: Iterable[type]) -> dict[str, Schema]:
    found = _definitions(answers, "serialization") | _definitions([*TYPES.values(), Settings], "validation")
    found[SettingsRecord.__name__] = found.pop(Settings.__name__)
    return found | {record.__name__: _as_record(record, found[record.__name__]) for record in TYPES.values()}


def parameters(query: type[Query]) -> list[Schema]:
    schema, found = query.model_json_schema(schema_generator=_Generator), []
    for name, given in schema["properties"].items():
        # Null and the empty text stand for a parameter that is left out. Neither can be sent.
        value = given.pop("anyOf", [{}])[0] | given
        if value.get("default") in (None, ""):
            value.pop("default", None)
        about = {"description": value.pop("description")} if "description" in value else {}
        found.append({"name": name, "in": "query", "required": name in schema.get("required", ()), **about})
        found[-1]["schema"] = value
    return found


def _definitions(models: Iterable[type], mode: JsonSchemaMode) -> dict[str, Schema]:
    adapters = [(model, mode, TypeAdapter[Any](model)) for model in models]
    _, whole = TypeAdapter.json_schemas(adapters, ref_template=_REF, schema_generator=_Generator)
    return dict(whole["$defs"])


def _as_record(record: type[Record], schema: Schema) -> Schema:
    fields = {name: _as_field(one) for name, one in schema["properties"].items()}
    return schema | {
        "title": record.__name__,
        "description": f"Needs the {' or '.join(record.needs)} permission.",
        "properties": {"type": {"type": "string", "const": record.type_name}, **fields},
        "required": ["type", *schema.get("required", ())],
    }


def _as_field(schema: Schema) -> Schema:
    """Without its default: a field that is left out keeps its value, and a generated client must not fill it in."""
    return {_BOUNDS.get(key, key): value for key, value in schema.items() if key != "default"}
