import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from simstudy.archive.verifying import Verification, verify
from simstudy.archive.zips import sha256
from simstudy.results.text import aligned, cell_text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # An archive's text must not steer the terminal.


def main(arguments: Namespace) -> int:
    verification = verify(arguments.archive, arguments.run_code, arguments.all, arguments.jobs)
    lines = [*_rows(verification), f"SHA-256 of the archive: {sha256(arguments.archive)}", *_findings(verification)]
    print(_CONTROL_CHARACTERS.sub("?", "\n".join(lines)))
    return 0 if verification.agrees else 1


def _rows(verification: Verification) -> list[str]:
    results = verification.results
    if results is None:
        return []
    table = []
    for record, verdict in zip(results.records, verification.rows):
        line = {key: cell_text(record.cell.get(key)) for key in results.swept}
        line |= {"estimator": record.label, "recomputed": f"{verdict.replicates} of {record.replicates}"}
        table.append(line | {"result": "; ".join([verdict.agreement, *verdict.notes])})
    return [aligned(table), ""]


def _findings(verification: Verification) -> Iterator[str]:
    yield f"Hashes: {verification.files} files were checked."
    if verification.rebuilt:
        yield f"Rebuilt from the replicates, and in agreement: {', '.join(verification.rebuilt)}."
    if verification.only_hashed:
        yield f"Compared only with their hashes: {', '.join(verification.only_hashed)}."
    if verification.other_versions:
        yield f"Versions that are not the archive's: {', '.join(verification.other_versions)}."
    counts = Counter(verdict.agreement for verdict in verification.rows)
    if counts:
        yield f"Rows: {', '.join(f'{count} {agreement}' for agreement, count in counts.items())}."
    yield from verification.notes
    yield from (f"FAULT: {fault}" for fault in verification.faults)
    if not verification.agrees:
        yield "The archive does NOT agree."
    elif any(verdict.agreement == "unchecked" or "unchecked" in str(verdict.notes) for verdict in verification.rows):
        yield "All that was checked agrees. The table says what was not checked."
    else:
        yield "All that was checked agrees."
