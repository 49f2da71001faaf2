"""The paper's claims by name. Each is a file in experiments/claims/."""

from collections.abc import Sequence
from dataclasses import replace

from simstudy.claims.statements import Claim
from simstudy.config.yaml_files import CLAIMS, read_yaml
from simstudy.validation import InputError, unknown

MAIN_RATES = ("theorem7", "theorem23", "corollary26")
_FORMS = ("printed", "implication", "repaired", "open")


def paper_names() -> list[str]:
    return sorted(path.stem for path in CLAIMS.glob("*.yaml"))


def in_the_papers_order(names: Sequence[str]) -> list[str]:
    known = paper_names()
    for name in names:
        if name not in known:
            raise InputError(f"{unknown('claim', name, known)}. A claim of your own is a file that ends in .yaml")
    return sorted(set(names), key=lambda name: (read_yaml(CLAIMS / f"{name}.yaml")["position"], name))


def paper_claims(name: str) -> list[Claim]:
    """Each form of one claim. Keys at the top of its file hold for every form, unless a form has its own.

    No clock runs for them, so that their verdicts do not depend on the machine or its load.
    """
    shared = read_yaml(CLAIMS / f"{name}.yaml")
    del shared["position"]
    forms = {form: shared.pop(form) or {} for form in _FORMS if form in shared} or {"printed": {}}
    claims: list[Claim] = []
    for form, own in forms.items():
        keys = shared | own
        statement, target = keys.pop("statement"), keys.pop("_target_", None)
        repair_of = claims[0].statement if form == "repaired" else ""
        claims.append(Claim(name, form, statement, keys, target, repair_of, False, name in MAIN_RATES))
    return claims


def for_another_estimator(name: str) -> Claim:
    """Another estimator is judged on a claim's last form, which is the repaired one if there is a repair."""
    last = paper_claims(name)[-1]
    if last.target:
        raise InputError(f"{name} cannot judge another estimator, since it is not a rate")
    statement = f"The estimator meets the rate of {name}."
    if last.form == "repaired":
        return replace(last, statement=f"{statement[:-1]}, as repaired.", repair_of="", is_timed=True)
    return replace(last, form="stated", statement=statement, is_timed=True, has_plot_files=True)
