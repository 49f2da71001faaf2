"""Reading the claims' files, and choosing which forms to check."""

from dataclasses import dataclass, replace
from typing import Any

from simstudy.checks import InputError, unknown
from simstudy.components.catalogue import Catalogue
from simstudy.config.settings import CLAIMS, Experiment, Settings, read_yaml
from simstudy.engine.plan import make_plan

_FORMS = ("printed", "repaired")


@dataclass
class Claim:
    """One form of one claim."""

    name: str
    form: str
    statement: str
    position: float
    target: str
    any_estimator: bool
    arguments: dict[str, Any]


def read_claim(name: str) -> list[Claim]:
    """Keys at the top of the file hold for both forms, unless a form has its own."""
    content = read_yaml(CLAIMS / f"{name}.yaml")
    forms = {form: content.pop(form) or {} for form in _FORMS if form in content} or {"printed": {}}
    claims = []
    for form, own in forms.items():
        keys = own if "_target_" in own else content | own
        keys = {"statement": content["statement"], "position": content["position"], "any_estimator": False} | keys
        fixed = [keys.pop(key) for key in ("statement", "position", "_target_", "any_estimator")]
        claims.append(Claim(name, form, *fixed, keys))  # type: ignore[call-arg]
    return claims


def choose(names: list[str], estimator: Settings, catalogue: Catalogue) -> list[Claim]:
    """The named claims, or all, in the paper's order. With `estimator` settings, the forms that can judge one."""
    known = [path.stem for path in CLAIMS.glob("*.yaml")]
    names = list(dict.fromkeys(name.lower() for name in names))
    for name in set(names) - set(known):
        raise unknown("claim", name, known)
    claims = sorted((claim for name in names or known for claim in read_claim(name)), key=lambda claim: claim.position)
    if not estimator:
        return claims
    claims = [claim for claim in claims if claim.any_estimator]
    for name in set(names) - {claim.name for claim in claims}:
        able = sorted({claim.name for each in known for claim in read_claim(each) if claim.any_estimator})
        raise InputError(f"{name} cannot judge another estimator; these can: {', '.join(able)}")
    return [
        replace(claim, arguments=claim.arguments | {"estimator": settings})
        for claim in claims
        for settings in _estimators(claim, estimator, catalogue)
    ]


def _estimators(claim: Claim, overrides: Settings, catalogue: Catalogue) -> list[dict[str, Any]]:
    """Each estimator that the overrides describe, checked on a small cell of the claim's class."""
    own = {key: [value] for key, value in claim.arguments["estimator"].items()}
    experiment = Experiment(settings={"signal": [claim.arguments.get("family", "ordered_sparse")], **own})
    plan = make_plan(experiment, overrides, catalogue)
    for skip in plan.skipped:
        raise InputError(f"{claim.name} cannot judge {skip['label']}: it {skip['reason']}")
    return [record.estimator for record in plan.records]
