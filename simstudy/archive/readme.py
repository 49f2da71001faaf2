"""The README of an archive."""

from simstudy.archive.manifest import Manifest
from simstudy.archive.software import R_PACKAGE

_METHODS = "| methods.md, methods.tex | a paragraph that describes the simulation |\n"
_TEXT = """\
# Supplement: a simulation study

It was run with simstudy {simstudy} on Python {python}.

| | |
|---|---|
| {results} | the results, with tables and plots. Open results/report.html |
| results/replicates/ | every replicate, as Parquet |
| project/ | the experiment, and the authors' code and data |
| requirements.txt, software/ | the exact Python packages, and simstudy itself |
| SHA256SUMS | a hash of each file |
{methods}
## Install

In this folder:

```
python -m venv ../supplement-env
. ../supplement-env/bin/activate
python -m pip install -r requirements.txt
```
{r}
## Verify

```
simstudy verify STUDY.zip
```

That checks the hashes, rebuilds the summary from the replicates, and computes a random sample of replicates again.
It runs none of the authors' code. Add `--run-code` to run it, and `--all` for every replicate.
If you do not trust this archive, use a copy of simstudy that did not come from it.

## Repeat

```
cd {workdir}
{command}
```
{notes}"""


def readme(manifest: Manifest, command: str) -> bytes:
    notes = []
    if manifest.variables:
        notes.append(f"The code reads these environment variables: {', '.join(manifest.variables)}.")
    if manifest.programs:
        notes.append(f"The code starts these programs: {', '.join(manifest.programs)}.")
    if manifest.left_out:
        notes.append(f"The code reads these files, which are not in the archive: {', '.join(manifest.left_out)}.")
    return _TEXT.format(
        simstudy=manifest.packages["simstudy"],
        python=manifest.packages["python"],
        results="results/claims.csv" if manifest.is_check else "results/summary.csv",
        methods="" if manifest.is_check else _METHODS,
        r=_installing_in_r(manifest.packages),
        workdir=manifest.workdir,
        command=command,
        notes="".join(f"\n{note}\n" for note in notes),
    ).encode()


def _installing_in_r(packages: dict[str, str]) -> str:
    if "R" not in packages:
        return ""
    text = f"\nThe study needs R {packages['R']}, with `Rscript` on the PATH.\n"
    names = [name for name in packages if name.startswith(R_PACKAGE)]
    calls = [f'remotes::install_version("{name.removeprefix(R_PACKAGE)}", "{packages[name]}")' for name in names]
    if calls:
        text += "\n".join(["\n```r", 'install.packages("remotes")', *calls, "```\n"])
    return text
