"""Maps file names to readers. To add a format, write a `Reader` and list it in `FORMATS`."""

from functools import lru_cache
from pathlib import PurePosixPath

from litfeed.errors import DataError
from litfeed.sources.arrow import read_arrow, read_parquet
from litfeed.sources.conll import read_conll
from litfeed.sources.file import Reader
from litfeed.sources.json_files import read_json
from litfeed.sources.tables import read_csv, read_tsv, read_unquoted_tsv
from litfeed.sources.text import read_text

# Each key is a value for `format` and also a file suffix.
FORMATS: dict[str, Reader] = {
    "json": read_json,
    "jsonl": read_json,
    "ndjson": read_json,
    "csv": read_csv,
    "tsv": read_tsv,
    "unquoted_tsv": read_unquoted_tsv,
    "text": read_text,
    "txt": read_text,
    "md": read_text,
    "conll": read_conll,
    "conllu": read_conll,
    "conllup": read_conll,
    "iob": read_conll,
    "iob2": read_conll,
    "bioes": read_conll,
    "bmes": read_conll,
    "bio": read_conll,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "feather": read_arrow,
}
SPREADSHEETS = ("xlsx", "xlsm", "xls", "ods", "numbers")


@lru_cache(maxsize=1 << 16)  # listing a folder asks about each file several times
def split_name(name: str) -> tuple[str, str, str | None]:
    """Return a name's stem, format suffix and compression: `data/a.jsonl.gz` → ("data/a", "jsonl", "gzip")."""
    compression = None
    suffix = PurePosixPath(name).suffix
    if suffix and suffix[1:].lower() not in FORMATS:
        from fsspec.core import get_compression

        if compression := get_compression(name, "infer"):
            name = name.removesuffix(suffix)
            suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix), suffix[1:].lower(), compression


def reader_for(name: str) -> Reader | None:
    """Return the reader for a file's suffix, or None if there is none."""
    return FORMATS.get(split_name(name)[1])


def has_known_suffix(name: str) -> bool:
    return split_name(name)[1] in (*FORMATS, *SPREADSHEETS)


def refuse_spreadsheet(name: str) -> None:
    if split_name(name)[1] in SPREADSHEETS:
        raise DataError(f"{name} is a spreadsheet, which is not read. Save it as CSV, in UTF-8.")


def reader_and_compression(name: str, format: str | None) -> tuple[Reader, str | None]:
    """Return the reader for `format`, or else for the file's suffix, and the compression that its name shows."""
    refuse_spreadsheet(name)
    _, suffix, compression = split_name(name)
    if (reader := FORMATS.get(format or suffix)) is None:
        raise DataError(f"{name}: the name does not tell the format. Set `format` to one of {', '.join(FORMATS)}.")
    return reader, compression
