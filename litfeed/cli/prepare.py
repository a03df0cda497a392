"""`litfeed prepare`: fill the cache ahead of training."""

from litfeed.cli.config import data_parser, make_data


def run(arguments: list[str]) -> None:
    parser = data_parser("prepare", "Download, tokenize and cache the data of a config.")
    data = make_data(parser, parser.parse_args(arguments[1:]))
    data.prepare_data()
    data.setup()
