"""The options of each command. These modules import no numerical library, so `--help` is quick."""
