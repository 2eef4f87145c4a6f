from argparse import Namespace

from sidecar.config import loading as config
from sidecar.serve import listen, settings


def run(arguments: Namespace) -> int:
    settings.load()
    listen.address()
    entries = config.load(config.find_file(arguments.file))
    print(f"valid: {len(entries)} check{'s' * (len(entries) != 1)}")
    for entry in entries:
        print(f"  {entry.name}")
    return 0
