"""A script that prints, as JSON, what the truready on its path offers.

It runs on every release, so it uses only the names that all of them keep.
"""

import dis
import importlib
import inspect
import json
import pkgutil
import sys
from pathlib import Path

_PROTOCOLS = ("__init__", "__enter__", "__exit__", "__aenter__", "__aexit__")


def library(_):
    """`offers` holds the public names and the ways to call them, `demands` what a call needs."""
    import truready_controller as package
    from truready_controller import probe, v1

    names = {name: getattr(package, name) for name in package.__all__}
    names["truready.cli.main"] = importlib.import_module("truready.cli").main
    stubs = [f"{v1.__name__}.{module.name}" for module in pkgutil.iter_modules(v1.__path__)]
    for module in (probe, *map(importlib.import_module, stubs)):
        for name, value in vars(module).items():
            if not name.startswith("_") and not inspect.ismodule(value):
                names[f"{module.__name__}.{name}"] = value
    # Callers are given a Step, and do not make one.
    members = {
        f"{name}.{member}": value
        for name, owner in names.items()
        if inspect.isclass(owner) and owner.__module__.startswith(package.__name__)
        for member, value in _members(owner).items()
        if (name, member) != ("Step", "__init__")
    }
    offers, demands = {}, {}
    for name, value in (names | members).items():
        offers[name] = {}
        if inspect.isfunction(value):
            parameters = list(inspect.signature(value).parameters.values())
            if name.endswith("exit__"):  # Python passes their arguments by position
                continue
            offers[name] = {
                "async": inspect.iscoroutinefunction(value),
                "parameters": dict(map(_parameter, enumerate(parameters))),
            }
            demands[name] = [p.name for p in parameters if _is_required(p)]
    return {"offers": offers, "demands": demands}


def _members(owner):
    code = dis.get_instructions(owner.__init__) if inspect.isfunction(owner.__init__) else []
    found = dict.fromkeys(step.argval for step in code if step.opname == "STORE_ATTR")
    found |= dict(inspect.getmembers(owner))
    return {name: value for name, value in found.items() if name[0] != "_" or name in _PROTOCOLS}


def _parameter(numbered):
    position, parameter = numbered
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return parameter.kind.description, {}
    ways = {} if parameter.kind is parameter.KEYWORD_ONLY else {"position": position}
    if parameter.kind is not parameter.POSITIONAL_ONLY:
        ways["keyword"] = True
    if parameter.default is not parameter.empty:
        ways["default"] = repr(parameter.default)
    return parameter.name, ways


def _is_required(parameter):
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic


def protocol(_):
    from google.protobuf.descriptor_pb2 import FileDescriptorProto
    from google.protobuf.json_format import MessageToDict

    from truready_controller.v1.phases_pb2 import DESCRIPTOR

    return MessageToDict(FileDescriptorProto.FromString(DESCRIPTOR.serialized_pb))


def commands(_):
    """`offers` holds every spelling of every flag, and `demands` those that must be given."""
    import click

    from truready.cli import truready

    offers, demands = {}, {}
    for name, command in {"": truready, **truready.commands}.items():
        if command.hidden:  # it is in no manual
            continue
        context = click.Context(command, click.Context(truready, **truready.context_settings))
        offers[name], demands[name] = {}, []
        arguments = (f"argument {number}" for number in range(len(command.params)))
        for parameter in command.get_params(context):
            about = parameter.to_info_dict()
            facts = {key: about[key] for key in ("envvar", "multiple", "is_flag") if about.get(key)}
            facts |= {"nargs": about["nargs"], "takesValue": not about.get("is_flag")}
            if choices := about["type"].get("choices"):
                facts["choices"] = choices
            # The pod specs that are out there rely on these commands' defaults.
            if name in ("run", "injector") and isinstance(about["default"], str | int):
                facts["default"] = about["default"]
            is_option = isinstance(parameter, click.Option)
            spellings = about["opts"] + about["secondary_opts"] if is_option else [next(arguments)]
            offers[name] |= dict.fromkeys(spellings, facts)
            demands[name] += spellings * parameter.required
    return {"offers": offers, "demands": demands}


def policies(texts):
    """Each check by its name, with every key of the format and the value that it has."""
    from truready.policy.load import load_policy

    return [
        {
            check.name: check.model_dump(mode="json", by_alias=True)
            for check in load_policy(text.encode(), text).checks
        }
        for text in texts
    ]


if __name__ == "__main__":
    subject, root = sys.argv[1:]
    json.dump(globals()[subject](json.load(sys.stdin)), sys.stdout)
    for name, module in sys.modules.items():
        if name.partition(".")[0] in ("truready", "truready_controller"):
            assert Path(module.__file__).is_relative_to(root), f"{module} is not from {root}"
