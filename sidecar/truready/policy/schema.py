"""The policy's JSON Schema. It leaves out the rules that span checks."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from truready.checks import KINDS
from truready.core.policy.model import MAX_CHECKS, WORKLOAD


class _Plain(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> dict[str, Any]:
        """Return a key's schema without its default.

        The model's defaults are in its own terms, such as seconds for a duration.
        """
        return self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    references, shared = models_json_schema(
        [(model, "validation") for model in KINDS.values()], schema_generator=_Plain
    )
    checks = {"type": "array", "minItems": 1, "maxItems": MAX_CHECKS}
    return {
        "$schema": _Plain.schema_dialect,
        "title": "truready policy",
        "type": "object",
        "required": ["checks"],
        "additionalProperties": False,
        "properties": {
            "workload": {"type": "string", "pattern": f"^{WORKLOAD}$"},
            "checks": checks | {"items": {"oneOf": list(references.values())}},
        },
        **shared,
    }
