import shlex
import sys
from argparse import Namespace

from simstudy.archive.packing import pack
from simstudy.archive.zips import sha256
from simstudy.notices import OutputWarning, warn


def main(arguments: Namespace) -> int:
    packed = pack(arguments.directory, arguments.out, arguments.include)
    for name, size in packed.sizes.items():
        print(f"{size:>13,}  {name}")
    for path, reason in packed.left_out.items():
        remedy = f"To pack it, add --include {shlex.quote(path)}"
        warn(f"the study used {path}, which is NOT packed, since {reason}. {remedy}", OutputWarning)
    print(f"simstudy: wrote {arguments.out}, with the SHA-256 {sha256(arguments.out)}", file=sys.stderr)
    return 0
