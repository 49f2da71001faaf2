"""A Griffe extension that takes each parameter's default from the signature.

Griffe's reader of numpydoc guesses them. It takes the first of {"a", "b"} for the default, and gives names that share
an entry the default and the type of the first.
"""

import griffe


class DefaultsFromSignatures(griffe.Extension):
    def on_function(self, *, func, **_):
        _correct(func)

    def on_class(self, *, cls, **_):
        _correct(cls)


def _correct(thing):
    if thing.docstring is None:
        return
    declared = {parameter.name: parameter for parameter in thing.parameters}
    annotations = [parameter.annotation for parameter in thing.parameters]
    for section in thing.docstring.parsed:
        if section.kind.value != "parameters":
            continue
        for item in section.value:
            parameter = declared.get(item.name.lstrip("*"))
            if parameter is None:
                continue
            item.value = None if item.name.startswith("*") else parameter.default
            if any(item.annotation is annotation for annotation in annotations):  # The docstring gave no type.
                item.annotation = parameter.annotation
            elif isinstance(item.annotation, griffe.ExprTuple):
                item.annotation = " or ".join(map(str, item.annotation.elements))
