from argparse import ArgumentParser

from simstudy.cli.options.shared import add_out, add_table_file


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_table_file(parser)
    add_out(parser, "results/shrink")
    add("--estimate", required=True, metavar="COLUMN", help="the raw estimates")
    add("--se", metavar="COLUMN", help="their standard errors")
    add("--variance", metavar="COLUMN", help="or their variances")
    add("--lower", metavar="COLUMN", help="or their lower confidence limits, with --upper")
    add("--upper", metavar="COLUMN", help="their upper confidence limits")
    add("--level", type=float, default=0.95, help="of every interval, given or returned (default: 0.95)")
    add("--input-level", type=float, metavar="LEVEL", help="of --lower and --upper, if it is not --level")
    add("--scale", choices=["linear", "log"], help="log if the estimates and limits are ratios")
    add("--axis-title", metavar="TEXT", help="of the plot (default: the name of the estimates)")
    add("--order", metavar="COLUMN", help="effects are expected to lie nearer the centre as this rises")
    add("--estimator", metavar="NAME", help="normal for the textbook random-effects model, or one of `simstudy list`")
